//! HTCondor's tools, and the ads that they print.

mod ads;
mod call;
mod settings;
mod tools;

pub use self::ads::{Fields, clamped, read as read_ads};
pub use self::call::Call;
pub use self::settings::Settings;
pub use self::tools::{Daemon, Tools};

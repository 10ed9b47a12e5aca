//! What the loop needs from whatever runs the commands of a roll.

use polder_model::RunOrder;
use polder_plan::RunState;
use polder_process::CallResult;

/// A command may outlast the loop that began it, and the next one must learn how it ended.
pub trait Commands {
    /// Returns at once. It does nothing if an order with this id was ever begun.
    fn begin(&mut self, order: &RunOrder) -> CallResult;

    fn state(&mut self, id: &str) -> RunState;
}

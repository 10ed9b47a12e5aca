//! What the loop needs from whatever switches machines on and off.

use polder_model::Action;

/// The drivers. A call to one may hang, so orders are only begun here, and end in their own time.
pub trait Power {
    /// Begins a `Wake`, `Sleep` or `Switch`, and returns at once. Any order may be repeated.
    ///
    /// A `Sleep` or `Switch` takes effect within the policy's `timeout` or never: after that, the
    /// machine may be given jobs again.
    fn begin(&mut self, action: &Action);

    /// Fails each `Sleep` and `Switch` that still waits for its turn.
    fn withdraw_orders(&mut self) {}

    /// The orders that have ended since the last call, each with the cause if it failed.
    fn ended(&mut self) -> Vec<(Action, Result<(), String>)>;
}

//! What the loop needs from the clouds.

use polder_model::{Action, CloudError, Listing, Name, RentOrder, Timestamp};

/// Every provider. A call to one may hang or wait for its turn, so all work is only begun here.
pub trait Cloud {
    /// Begins to list, at each provider, the instances that are labelled as `owner`'s.
    fn begin_listing(&mut self, owner: &str, now: Timestamp);

    /// For each provider, its listing if one has ended since the last call. A listing is whole or
    /// an error. This may wait a moment for those under way.
    fn listings(&mut self) -> Vec<(Name, Result<Listing, CloudError>)>;

    /// Begins a `Rent`, `StopInstance` or `DeleteInstance`, and returns at once. Any order may be repeated: a
    /// repeated `Rent` makes no second instance, and to delete what is gone succeeds.
    ///
    /// A `Rent` is sent by its order's `send_by` or never. Success shows only in later listings.
    fn begin(&mut self, owner: &str, action: &Action);

    /// Fails, as throttled, each `Rent` that still waits for its turn. Dropping this does the same
    /// to every order.
    fn withdraw_orders(&mut self) {}

    /// The orders that have failed since the last call, even some time after they were accepted.
    fn failures(&mut self) -> Vec<(Action, CloudError)>;
}

/// The batch system's part in a rented machine's start-up script.
pub trait Enrolment: Send + Sync {
    /// A repeated order gives the same commands.
    fn commands(&self, order: &RentOrder) -> Result<WorkerCommands, String>;
}

impl<E: Enrolment + ?Sized> Enrolment for Box<E> {
    fn commands(&self, order: &RentOrder) -> Result<WorkerCommands, String> {
        (**self).commands(order)
    }
}

/// Lines of POSIX shell, run as root. They may hold a secret, so there is no `Debug`.
pub struct WorkerCommands {
    /// Joins the pool, and returns once the worker is done.
    pub run: String,
    /// Makes `run` return at once, and sends any jobs back to their queues.
    pub stop: String,
}

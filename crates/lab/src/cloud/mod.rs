//! A cloud on loopback that holds state and can be told to fail. It speaks as Google does, as EC2
//! does, and to a site's commands.

mod discovery;
mod ec2;
mod gce;
mod guest;
mod server;
mod site;
mod state;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

use state::State;
pub use state::{Faults, Vm};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Gce,
    Ec2,
    Commands,
}

impl Dialect {
    pub fn zones(self) -> [&'static str; 2] {
        match self {
            Dialect::Gce => ["test-east1-a", "test-east1-b"],
            Dialect::Ec2 | Dialect::Commands => ["us-east-1a", "us-east-1b"],
        }
    }
}

pub struct FakeCloud {
    dialect: Dialect,
    state: Arc<Mutex<State>>,
    /// The keys of a provider's table that reach it, but for its zones.
    pub provider_keys: String,
}

impl FakeCloud {
    /// Its credentials are written to `folder`. Google's description of its API is read from `root`.
    pub fn start(dialect: Dialect, folder: &Path, root: &Path) -> Self {
        let (state, credentials) =
            (Arc::new(Mutex::new(State::default())), folder.join("credentials"));
        let write = |text: String| {
            fs::write(&credentials, text).expect("the folder is writable");
            fs::set_permissions(&credentials, PermissionsExt::from_mode(0o600))
                .expect("it is ours");
            format!("credentials = {{ source = 'file', path = '{}' }}", credentials.display())
        };
        let provider_keys = match dialect {
            Dialect::Gce => {
                let google = gce::Google::new(root);
                let credentials = write(google.key_file.clone());
                let url =
                    server::serve(&state, move |request, state| google.answer(request, state));
                format!("driver = 'gce'\nproject = 'test'\nendpoint = '{url}'\n{credentials}\n")
            }
            Dialect::Ec2 => {
                let (url, credentials) =
                    (server::serve(&state, ec2::answer), write(ec2::CREDENTIALS.into()));
                format!("driver = 'ec2'\nregion = 'us-east-1'\nendpoint = '{url}'\n{credentials}\n")
            }
            Dialect::Commands => site::provider_keys(&server::serve(&state, site::answer)),
        };
        Self { dialect, state, provider_keys }
    }

    /// From now on each instance runs its start-up script, on an image with HTCondor and these
    /// further files in its `config.d`.
    pub fn boot_for_real(&self, config_files: &[(&str, &str)]) {
        self.lock().image = Some(guest::Image::new(config_files));
    }

    /// Fails the test if any request so far was one that the real cloud would refuse.
    #[track_caller]
    pub fn vms(&self) -> Vec<Vm> {
        let mut state = self.lock();
        state.notice_power_offs(self.dialect);
        assert_eq!(state.complaints, [""; 0]);
        state.vms.clone()
    }

    pub fn set_faults(&self, change: impl FnOnce(&mut Faults)) {
        change(&mut self.lock().faults);
    }

    /// Makes an instance as somebody else would.
    pub fn add(&self, vm: Vm) {
        self.lock().add(vm);
    }

    /// Takes an instance back with no notice.
    pub fn preempt(&self, name: &str) {
        assert!(self.preempt_if_there(name), "there is no instance {name}");
    }

    /// The same, for an instance that polder may be deleting. Returns whether it was there.
    pub fn preempt_if_there(&self, name: &str) -> bool {
        let mut state = self.lock();
        let id = state.vms.iter().find(|vm| vm.name == name).map(|vm| vm.id);
        id.map(|id| state.delete(id)).is_some()
    }

    /// Gives an instance the notice that Google does, and waits for its shutdown script.
    pub fn give_notice(&self, name: &str) {
        let vm = self.named(name);
        let mut shutdown = self.lock().guests[&vm.id].command(&vm.shutdown_script);
        // The machine may power itself off before the script has ended.
        shutdown.output().expect("nsenter runs");
    }

    /// What a script prints that root runs on an instance.
    pub fn run_on(&self, name: &str, script: &str) -> String {
        let id = self.named(name).id;
        let mut command = self.lock().guests[&id].command(script);
        crate::output_of(&mut command)
    }

    /// As if the guest had shut itself down.
    pub fn power_off(&self, name: &str) {
        let id = self.named(name).id;
        self.lock().stop(id);
    }

    /// As on EC2, where the start-up script runs only at the first boot.
    pub fn reboot_without_script(&self, name: &str) {
        let id = self.named(name).id;
        let mut state = self.lock();
        state.stop(id);
        state.find(id).into_iter().for_each(|vm| vm.script.clear());
        state.start(id);
    }

    fn named(&self, name: &str) -> Vm {
        self.vms().into_iter().find(|vm| vm.name == name).expect("there is such an instance")
    }

    /// How many instances it has ever made, and how many calls it has refused for their rate.
    pub fn counts(&self) -> (u64, u64) {
        let state = self.lock();
        (state.made, state.throttled)
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("the server has not panicked")
    }
}

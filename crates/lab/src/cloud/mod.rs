//! A cloud on loopback that holds state and can be told to fail. It speaks as Google does, as EC2
//! does, as OpenStack does, and to a site's commands.

mod discovery;
mod ec2;
mod gce;
mod guest;
mod openstack;
mod server;
mod site;
mod state;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

pub use openstack::OpenStack;
use state::State;
pub use state::{Faults, Vm};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Gce,
    Ec2,
    OpenStack,
    Commands,
}

impl Dialect {
    pub fn zones(self) -> [&'static str; 2] {
        match self {
            Dialect::Gce => ["test-east1-a", "test-east1-b"],
            Dialect::OpenStack => ["north", "south"],
            Dialect::Ec2 | Dialect::Commands => ["us-east-1a", "us-east-1b"],
        }
    }
}

pub struct FakeCloud {
    dialect: Dialect,
    state: Arc<Mutex<State>>,
    /// If it is there, it has the instances, and `state` only the orders for them.
    real: Option<OpenStack>,
    /// The keys of a provider's table that reach it, but for its zones.
    pub provider_keys: String,
}

impl FakeCloud {
    /// Its credentials are written to `folder`. Google's description of its API is read from `root`.
    pub fn start(dialect: Dialect, folder: &Path, root: &Path) -> Self {
        Self::new(dialect, folder, root, None)
    }

    /// The same in front of real services, which it first empties.
    pub fn in_front_of(real: &OpenStack, folder: &Path) -> Self {
        real.set_faults(&Faults::default(), &Faults::default());
        real.delete(None);
        Self::new(Dialect::OpenStack, folder, Path::new("/"), Some(real.clone()))
    }

    fn new(dialect: Dialect, folder: &Path, root: &Path, real: Option<OpenStack>) -> Self {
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
            Dialect::OpenStack => {
                let behind = real.clone();
                let url = server::serve(&state, move |request, state| {
                    openstack::answer(request, state, behind.as_ref())
                });
                let credentials = write(openstack::clouds_yaml(&url, real.as_ref()));
                // Calls are answered one at a time, and on a busy machine Nova takes long over each.
                format!("driver = 'openstack'\ntimeout = '5m'\n{credentials}\n")
            }
            Dialect::Commands => site::provider_keys(&server::serve(&state, site::answer)),
        };
        Self { dialect, state, real, provider_keys }
    }

    /// From now on each instance runs its start-up script, on an image with HTCondor and these
    /// further files in its `config.d`.
    pub fn boot_for_real(&self, config_files: &[(&str, &str)]) {
        self.lock().image = Some(guest::Image::new(config_files, false));
    }

    /// The same, with an address that nothing outside can connect to.
    pub fn boot_behind(&self, _: &crate::Nat) {
        let card = ("20-nat", "NETWORK_INTERFACE = 10.0.0.2");
        self.lock().image = Some(guest::Image::new(&[card], true));
    }

    /// From now on each instance is a whole emulated machine.
    pub fn boot_in(&self, qemu: crate::Qemu) {
        self.lock().image = Some(guest::Image::Emulated(qemu));
    }

    /// Fails the test if any request so far was one that the real cloud would refuse.
    #[track_caller]
    pub fn vms(&self) -> Vec<Vm> {
        let mut state = self.lock();
        state.notice_power_offs(self.dialect);
        assert_eq!(state.complaints, [""; 0]);
        self.real.as_ref().map_or_else(|| state.vms.clone(), |real| real.vms(&state.vms))
    }

    /// How many volumes OpenStack has.
    pub fn volumes(&self) -> usize {
        let state = self.lock();
        let in_use = state.vms.iter().filter(|vm| openstack::dies_with_it(vm)).count();
        self.real.as_ref().map_or(state.volumes_kept + in_use, OpenStack::volumes)
    }

    /// How often Keystone has been asked for a token, with or without success.
    pub fn sign_ins(&self) -> u64 {
        self.lock().sign_ins
    }

    /// Ends every token that Keystone has issued, and returns how many it ever has.
    pub fn expire_tokens(&self) -> u64 {
        let mut state = self.lock();
        for token in state.tokens.drain(..) {
            self.real.iter().for_each(|real| real.revoke(&token));
        }
        state.tokens_issued
    }

    /// As some operators do with servers that seem unused. The stand-in only stops it.
    pub fn shelve(&self, name: &str) {
        self.real.as_ref().map_or_else(|| self.power_off(name), |real| real.act(name, "shelve"));
    }

    pub fn set_faults(&self, change: impl FnOnce(&mut Faults)) {
        let faults = &mut self.lock().faults;
        let old = faults.clone();
        change(faults);
        self.real.iter().for_each(|real| real.set_faults(&old, faults));
    }

    /// Makes an instance as somebody else would.
    pub fn add(&self, vm: Vm) {
        self.real.iter().for_each(|real| real.add(&vm));
        self.lock().add(vm);
    }

    /// Takes an instance back with no notice.
    pub fn preempt(&self, name: &str) {
        assert!(self.preempt_if_there(name), "there is no instance {name}");
    }

    /// The same, for an instance that polder may be deleting. Returns whether it was there.
    pub fn preempt_if_there(&self, name: &str) -> bool {
        self.real.iter().for_each(|real| real.delete(Some(name)));
        let mut state = self.lock();
        let id = state.vms.iter().find(|vm| vm.name == name).map(|vm| vm.id);
        id.map(|id| state.delete(id)).is_some()
    }

    /// Gives an instance the notice that Google does, and stops it after its shutdown script.
    pub fn give_notice(&self, name: &str) {
        let vm = self.named(name);
        let mut shutdown = self.lock().guests[&vm.id].command(&vm.shutdown_script);
        // The machine may power itself off before the script has ended.
        shutdown.output().expect("nsenter runs");
        self.lock().stop(vm.id);
    }

    /// What a script prints that root runs on an instance.
    pub fn run_on(&self, name: &str, script: &str) -> String {
        let id = self.named(name).id;
        let mut command = self.lock().guests[&id].command(script);
        crate::output_of(&mut command)
    }

    /// As if the guest had shut itself down.
    pub fn power_off(&self, name: &str) {
        self.real.iter().for_each(|real| real.act(name, "os-stop"));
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

//! Finds the flavours, images and networks that a template names, by name or by id.

use polder_model::{CloudError, Name, a_few};
use serde::Deserialize;
use serde_json::Value;

use super::api::{Api, unreadable};
use super::session::Service;
use crate::driver::invalid;

/// What all of them have, and the rest as the service gave it.
#[derive(Clone, Deserialize)]
pub struct Resource {
    pub id: Name,
    name: Option<Name>,
    #[serde(flatten)]
    pub fields: Value,
}

impl Resource {
    pub fn number(&self, field: &str) -> u64 {
        self.fields[field].as_u64().unwrap_or_default()
    }

    fn label(&self) -> Name {
        self.name.as_ref().filter(|name| !name.is_empty()).unwrap_or(&self.id).clone()
    }
}

impl Api {
    pub fn flavour(&self, wanted: &str) -> Result<Resource, CloudError> {
        choose("flavour", wanted, self.list(Service::Nova, "flavors/detail", &[])?)
    }

    pub fn image(&self, wanted: &str) -> Result<Resource, CloudError> {
        // Community and hidden images are in no list, but can be had by id.
        let is_id = wanted.len() == 36 && wanted.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
        if is_id && let Some(image) = self.get(Service::Glance, &format!("images/{wanted}"))? {
            return match image["status"].as_str() {
                Some("active") => serde_json::from_value(image).map_err(unreadable),
                _ => Err(invalid(format!("the image {wanted} is {}, not active", image["status"]))),
            };
        }
        let query = [("status", "active"), ("limit", "1000")];
        choose("active image", wanted, self.list(Service::Glance, "images", &query)?)
    }

    /// With none named, it is the project's only network, as Nova would choose.
    pub fn networks(&self, wanted: &[String]) -> Result<Vec<Resource>, CloudError> {
        let mut networks: Vec<Resource> = self.list(Service::Neutron, "networks", &[])?;
        if !wanted.is_empty() {
            return wanted.iter().map(|it| choose("network", it, networks.clone())).collect();
        }
        let project = self.project()?;
        networks.retain(|it| it.fields["shared"] == true || it.fields["project_id"] == project);
        match networks.len() {
            1 => Ok(networks),
            0 => Err(invalid("the project has no network; make one, and a router for it")),
            _ => Err(invalid(format!(
                "the project has several networks; set extra.networks to one or more of: {}",
                a_few(&networks.iter().map(Resource::label).collect::<Vec<_>>())
            ))),
        }
    }

    pub fn security_group(&self, wanted: &str) -> Result<Resource, CloudError> {
        let query = [("project_id", &*self.project()?)];
        choose("security group", wanted, self.list(Service::Neutron, "security-groups", &query)?)
    }
}

/// Names need not be unique, and to take the first could boot another project's image.
fn choose(kind: &str, wanted: &str, mut all: Vec<Resource>) -> Result<Resource, CloudError> {
    let by_id = all.iter().filter(|it| *it.id == *wanted);
    let found: Vec<_> = by_id.chain(all.iter().filter(|it| *it.label() == *wanted)).collect();
    match found[..] {
        [first, ..] if *first.id == *wanted || found.len() == 1 => Ok(first.clone()),
        [_, ..] => Err(invalid(format!(
            "more than one {kind} is named {wanted:?}; give an id instead: {}",
            a_few(&found.iter().map(|it| it.id.clone()).collect::<Vec<_>>())
        ))),
        [] if all.is_empty() => {
            Err(invalid(format!("there is no {kind} {wanted:?}, nor any other, in this project")))
        }
        [] => {
            all.sort_by_cached_key(|it| strsim::osa_distance(wanted, &it.label()));
            let nearest = a_few(&all.iter().map(Resource::label).collect::<Vec<_>>());
            Err(invalid(format!("there is no {kind} {wanted:?}; the nearest names are: {nearest}")))
        }
    }
}

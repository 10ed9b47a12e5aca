//! AWS EC2, through its Query API.

mod answers;
mod auth;
mod launch;

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use aws_credential_types::Credentials;
use polder_model::{CloudError, CloudErrorKind, Instance, InstanceRef, Name, Provider};
use polder_process::Runner;
use reqwest::blocking::Client;

use self::answers::{Images, Page};
pub use self::launch::forbidden_extra;
use crate::driver::{Driver, OWNER_LABEL, REQUEST_LABEL, Request, invalid, unknown};
use crate::http::{self, MAX_PAGES};
use crate::rate_limiter::Paces;
use crate::secret::Cached;

const API_VERSION: &str = "2016-11-15";

type Parameters = BTreeMap<String, String>;

pub struct Ec2 {
    provider: Provider,
    region: String,
    url: String,
    client: Client,
    credentials: Cached<Credentials>,
    paces: Paces,
    runner: Runner,
    /// By image. A disk can be sized only under its image's own name for it.
    root_devices: Mutex<BTreeMap<String, String>>,
}

impl Driver for Ec2 {
    fn list(&self, owner: &str, names: &[Name]) -> Result<Vec<Instance>, CloudError> {
        let mut found = self.describe(OWNER_LABEL, &[owner.into()])?;
        for some in names.chunks(100) {
            found.extend(self.describe("Name", some)?);
        }
        Ok(found
            .into_iter()
            .filter_map(|it| it.into_instance(owner, &self.provider.zones))
            .collect())
    }

    fn rent(&self, request: &Request) -> Result<(), CloudError> {
        let order = request.order;
        if let Some(id) = &order.restarts {
            return self
                .call("StartInstances", [("InstanceId.1".into(), id.to_string())].into())
                .map(drop);
        }
        // The client token alone would do at AWS, but not at every cloud that copies its API.
        if order.is_repeat
            && !self.describe(REQUEST_LABEL, std::slice::from_ref(&order.request_id))?.is_empty()
        {
            return Ok(());
        }
        let parameters = launch::parameters(request, &self.root_device(&request.template.image)?)?;
        self.call("RunInstances", parameters).map(drop)
    }

    fn stop(&self, _owner: &str, instance: &InstanceRef) -> Result<(), CloudError> {
        self.call_on_each("StopInstances", instance)
    }

    fn delete(&self, _owner: &str, instance: &InstanceRef) -> Result<(), CloudError> {
        self.call_on_each("TerminateInstances", instance)
    }
}

impl Ec2 {
    pub fn new(provider: &Provider, paces: Paces, runner: Runner) -> Result<Self, String> {
        let region = provider.region.clone().ok_or("it names no region")?;
        let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
        let url =
            provider.endpoint.clone().unwrap_or_else(|| format!("https://ec2.{region}.{domain}/"));
        Ok(Self {
            provider: provider.clone(),
            client: http::client(&url, provider.timeout)?,
            region,
            url,
            credentials: Cached::new(),
            paces,
            runner,
            root_devices: Mutex::default(),
        })
    }

    /// The instances, terminated or not, whose tag has one of these values.
    fn describe(&self, tag: &str, values: &[Name]) -> Result<Vec<answers::Described>, CloudError> {
        let values = (1..)
            .zip(values)
            .map(|(number, it)| (format!("Filter.1.Value.{number}"), it.to_string()));
        let mut parameters: Parameters = values.collect();
        parameters.extend([
            ("Filter.1.Name".into(), format!("tag:{tag}")),
            ("MaxResults".into(), "1000".into()),
        ]);
        let mut found = Vec::new();
        for _ in 0..MAX_PAGES {
            let page: Page = answers::read(&self.call("DescribeInstances", parameters.clone())?)?;
            match page.add_to(&mut found) {
                Some(token) => parameters.insert("NextToken".into(), token),
                None => return Ok(found),
            };
        }
        Err(unknown("the list of instances does not end"))
    }

    fn root_device(&self, image: &str) -> Result<String, CloudError> {
        let mut known = self.root_devices.lock().unwrap_or_else(PoisonError::into_inner);
        if !known.contains_key(image) {
            let answer =
                self.call("DescribeImages", [("ImageId.1".into(), image.to_owned())].into())?;
            let device = answers::read::<Images>(&answer)?.root_device();
            known.insert(
                image.to_owned(),
                device.ok_or_else(|| invalid(format!("there is no image {image}")))?,
            );
        }
        Ok(known[image].clone())
    }

    /// One at a time, since one id that is gone would fail them all.
    fn call_on_each(&self, action: &str, instance: &InstanceRef) -> Result<(), CloudError> {
        instance.ids.iter().try_for_each(|id| {
            match self.call(action, [("InstanceId.1".into(), id.to_string())].into()) {
                Err(error)
                    if error.kind == CloudErrorKind::Invalid
                        && error.message.starts_with(answers::NO_SUCH_INSTANCE) =>
                {
                    Ok(())
                }
                outcome => outcome.map(drop),
            }
        })
    }

    fn call(&self, action: &str, parameters: Parameters) -> Result<String, CloudError> {
        let own = [("Action", action), ("Version", API_VERSION)];
        let body = http::encoded(
            own.into_iter().chain(parameters.iter().map(|(key, it)| (&**key, &**it))),
        );
        let rate_limiter =
            if action.starts_with("Describe") { &self.paces.reads } else { &self.paces.writes };
        let send = |credentials: &Credentials| {
            let headers = auth::signed_headers(credentials, &self.region, &self.url, &body)?;
            let request = self.client.post(&self.url).body(body.clone());
            let answer = http::send(
                headers.iter().fold(request, |it, (name, value)| it.header(name, value)),
            )?;
            if answer.status == 200 { Ok(answer.body) } else { Err(answers::refusal(&answer)) }
        };
        self.credentials.with(
            || auth::credentials(&self.provider, &self.runner),
            |it| rate_limiter.call(|| send(it)),
        )
    }
}

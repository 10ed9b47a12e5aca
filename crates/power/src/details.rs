//! What the placeholders stand for. Names come from the pool's ads, so they are checked here.

use std::net::IpAddr;

use polder_model::{Bmc, Endpoint, Placeholder, PowerOrder, Template, is_host_name};

pub struct Details<'a> {
    pub order: &'a PowerOrder,
    pub bmc: &'a Bmc,
}

impl Details<'_> {
    pub fn fill(&self, template: &Template) -> Result<String, String> {
        template.fill(|placeholder| self.value(placeholder))
    }

    pub fn controller(&self) -> Result<Endpoint, String> {
        let address = match (&self.order.reach.bmc, &self.bmc.address) {
            (Some(address), _) => address.to_string(),
            (None, Some(template)) => self.fill(template)?,
            (None, None) => return Err(unknown("BMC", ", or set bmc.address for its group")),
        };
        let endpoint: Endpoint = address.parse().map_err(|error| format!("its BMC {error}"))?;
        Ok(Endpoint { port: endpoint.port.or(self.bmc.port.map(u16::from)), ..endpoint })
    }

    pub fn mac(&self) -> Result<polder_model::Mac, String> {
        let mac = self.order.reach.mac;
        mac.ok_or_else(|| unknown("MAC address", ", or let polder see the machine awake once"))
    }

    fn value(&self, placeholder: Placeholder) -> Result<String, String> {
        let PowerOrder { machine: name, reach, personality } = self.order;
        Ok(match placeholder {
            Placeholder::Name | Placeholder::Host if !is_host_name(name) => {
                return Err(format!(
                    "{name:?} is not a host name, so it is not passed on; rename the machine or \
                     add it to power.exclude"
                ));
            }
            Placeholder::Host if name.parse::<IpAddr>().is_err() => {
                name.split('.').next().unwrap_or(name).to_owned()
            }
            Placeholder::Name | Placeholder::Host => name.to_string(),
            Placeholder::Mac => self.mac()?.to_string(),
            Placeholder::Address => {
                reach.address.ok_or_else(|| unknown("IP address", ""))?.to_string()
            }
            Placeholder::Bmc => self.controller()?.host,
            Placeholder::Personality => personality
                .as_deref()
                .ok_or("it has no personality to put in {personality}")?
                .to_owned(),
        })
    }
}

fn unknown(what: &str, otherwise: &str) -> String {
    format!("its {what} is not known; list it in a file named in power.inventory_files{otherwise}")
}

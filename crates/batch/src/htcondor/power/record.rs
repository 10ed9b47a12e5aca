//! The text in which the journal keeps one machine's ads.
//!
//! ```text
//! htcondor 1
//! host pc1.example.org
//! seen 1800000000
//! mac 52:54:00:12:34:56
//! address 192.0.2.7
//! node CORES MEMORY_MIB DISK_MIB GPUS [STATIC_SLOTS]
//! Arch = "X86_64"
//! end
//! ```

use std::fmt::Write;

use polder_model::{Name, Reach, Resources, Timestamp};

use super::store::{Store, Template, Templates};
use crate::htcondor::attributes::is_plain;

const HEADING: &str = "htcondor 1";
const END: &str = "end";

pub struct Record {
    pub host: Name,
    pub seen_at: Timestamp,
    pub reach: Reach,
    pub templates: Templates,
}

impl Record {
    pub fn write(&self, store: &Store) -> String {
        let mut text = format!("{HEADING}\nhost {}\nseen {}\n", self.host, self.seen_at.0);
        text.extend(self.reach.mac.map(|mac| format!("mac {mac}\n")));
        text.extend(self.reach.address.map(|address| format!("address {address}\n")));
        for Template { attributes, size, slots } in &*self.templates {
            text += "node";
            text.extend(
                size.amounts()[..=Resources::GPUS]
                    .iter()
                    .chain(slots)
                    .map(|number| format!(" {number}")),
            );
            for attribute in attributes {
                let _ = write!(text, "\n{} = {}", store.name(attribute.name), attribute.expr);
            }
            text += "\n";
        }
        text + END
    }

    /// `None` if it is damaged, or of another version.
    pub fn read(text: &str, store: &mut Store) -> Option<Self> {
        let body = text.strip_prefix(HEADING)?.strip_prefix('\n')?;
        let body = body.strip_suffix(END)?.strip_suffix('\n')?;
        let (mut host, mut seen_at, mut reach) = (None, None, Reach::default());
        let mut nodes = Vec::<(Vec<u32>, Vec<_>)>::new();
        for line in body.split('\n') {
            let (word, rest) = line.split_once(' ')?;
            if let Some(expr) = rest.strip_prefix("= ").filter(|_| is_plain(word)) {
                nodes.last_mut()?.1.push(store.add_text(word, expr)?);
                continue;
            }
            match word {
                "host" => host = Some(rest.into()),
                "seen" => seen_at = Some(Timestamp(rest.parse().ok()?)),
                "mac" => reach.mac = Some(rest.parse().ok()?),
                "address" => reach.address = Some(rest.parse().ok()?),
                "node" => {
                    let numbers = rest.split(' ').map(|number| number.parse().ok());
                    nodes.push((numbers.collect::<Option<_>>()?, Vec::new()));
                }
                _ => return None,
            }
        }
        let template = |(numbers, attributes): (Vec<u32>, _)| {
            let (&[cores, memory_mib, disk_mib, gpus], slots) = numbers.split_first_chunk()?;
            let size = Resources { disk_mib, gpus, ..Resources::new(cores, memory_mib) };
            Some(Template::new(attributes, size, slots.first().copied()))
        };
        let templates: Templates = nodes.into_iter().map(template).collect::<Option<_>>()?;
        (!templates.is_empty()).then_some(Self { host: host?, seen_at: seen_at?, reach, templates })
    }
}

//! The classes of the jobs in one snapshot.

use std::collections::HashMap;

use polder_model::{JobClass, Name};

/// Gives each class a position.
#[derive(Default)]
pub(crate) struct JobClasses {
    pub list: Vec<JobClass>,
    positions: HashMap<String, u32>,
    key: String,
}

impl JobClasses {
    pub fn position(&mut self, class: &JobClass) -> u32 {
        self.find_or_add([&class.owner, &class.group, &class.batch], class.cores)
    }

    // This runs for every running job, so a class that is known costs no allocation.
    pub fn find_or_add(&mut self, texts: [&str; 3], cores: u32) -> u32 {
        self.key.clear();
        for text in texts {
            self.key.push_str(text);
            self.key.push('\0');
        }
        self.key.extend(cores.to_le_bytes().map(char::from));
        if let Some(position) = self.positions.get(&self.key) {
            return *position;
        }
        let position = self.list.len() as u32;
        let [owner, group, batch] = texts.map(Name::from);
        self.list.push(JobClass { owner, group, batch, cores });
        self.positions.insert(self.key.clone(), position);
        position
    }
}

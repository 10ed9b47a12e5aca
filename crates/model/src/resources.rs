//! What a node has and a job asks for.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Mul, Range, Sub, SubAssign};

use serde::{Deserialize, Serialize};

use crate::{Megabytes, Name, count, printable};

/// How many resources of a site's own, such as FPGAs, are counted at once.
pub const CUSTOM_RESOURCES: usize = 4;

/// One amount for each resource, in the order of [`Resources::amounts`].
pub type Amounts<T> = [T; 4 + CUSTOM_RESOURCES];

/// Amounts of each resource. Arithmetic saturates, since the figures come from outside.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Resources {
    pub cores: u32,
    pub memory_mib: u32,
    #[serde(default)]
    pub disk_mib: u32,
    #[serde(default)]
    pub gpus: u32,
    /// [`crate::Snapshot::custom_resources`] has their names.
    #[serde(default, skip_serializing_if = "are_all_zero")]
    pub custom: [u32; 4],
}

#[inline]
fn are_all_zero(amounts: &[u32; CUSTOM_RESOURCES]) -> bool {
    *amounts == [0; CUSTOM_RESOURCES]
}

impl Resources {
    pub const MOST: Self = Self::from_amounts([u32::MAX; _]);

    /// Positions in [`Self::amounts`]. Devices are GPUs and custom resources, which most jobs and
    /// many nodes do without.
    pub const CORES: usize = 0;
    pub const MEMORY: usize = 1;
    pub const DISK: usize = 2;
    pub const GPUS: usize = 3;
    pub const DEVICES: Range<usize> = Self::GPUS..Self::GPUS + 1 + CUSTOM_RESOURCES;

    /// Cores and memory, and nothing else.
    pub const fn new(cores: u32, memory_mib: u32) -> Self {
        Self { cores, memory_mib, disk_mib: 0, gpus: 0, custom: [0; _] }
    }

    #[inline]
    pub const fn from_amounts(
        [cores, memory_mib, disk_mib, gpus, custom @ ..]: Amounts<u32>,
    ) -> Self {
        Self { cores, memory_mib, disk_mib, gpus, custom }
    }

    #[inline]
    pub fn amounts(self) -> Amounts<u32> {
        let [first, second, third, fourth] = self.custom;
        [self.cores, self.memory_mib, self.disk_mib, self.gpus, first, second, third, fourth]
    }

    #[inline]
    pub fn has_devices(self) -> bool {
        self.gpus > 0 || !are_all_zero(&self.custom)
    }

    /// Its GPUs and custom resources alone.
    pub fn devices(self) -> Resources {
        Resources { cores: 0, memory_mib: 0, disk_mib: 0, ..self }
    }

    #[inline]
    pub fn fits_in(self, room: Resources) -> bool {
        // Without a branch, so that it compiles to a few vector instructions.
        let pairs = self.amounts().into_iter().zip(room.amounts());
        pairs.fold(true, |fits, (need, have)| fits & (need <= have))
    }

    /// What part of `whole` this is, for each resource. It is 0 where the whole has none.
    #[inline]
    pub fn shares_of(self, whole: Resources) -> Amounts<f32> {
        let (part, whole) = (self.amounts(), whole.amounts());
        std::array::from_fn(
            |at| if whole[at] > 0 { part[at] as f32 / whole[at] as f32 } else { 0.0 },
        )
    }

    /// As `8 cores, 16 GiB, 2 FPGA`, given the names of the custom resources.
    pub fn named(self, names: &[Name]) -> String {
        let custom = self.custom.iter().zip(names).filter(|(amount, _)| **amount > 0);
        custom.fold(self.to_string(), |text, (amount, name)| {
            format!("{text}, {amount} {}", printable(name))
        })
    }

    /// How many of these fit in `room`.
    pub fn times_in(self, room: Resources) -> u32 {
        let pairs = self.amounts().into_iter().zip(room.amounts());
        pairs.filter_map(|(need, have)| have.checked_div(need)).min().unwrap_or(u32::MAX)
    }

    /// One of so many parts, counted from 0. They are as even as can be, and none is larger than the first.
    pub fn part(self, number: u32, parts: u32) -> Resources {
        self.combine(self, |amount, _| amount.saturating_sub(number).div_ceil(parts.max(1)))
    }

    /// Into how many parts this must be cut for each to fit `room`.
    pub fn parts_for(self, room: Resources) -> Option<u32> {
        let pairs = self.amounts().into_iter().zip(room.amounts());
        pairs
            .filter(|(need, _)| *need > 0)
            .try_fold(1, |most, (need, have)| (have > 0).then(|| need.div_ceil(have).max(most)))
    }

    /// The smaller amount of each resource.
    #[inline]
    pub fn least(self, other: Resources) -> Resources {
        self.combine(other, u32::min)
    }

    #[inline]
    fn combine(self, other: Resources, operation: impl Fn(u32, u32) -> u32) -> Resources {
        let (ours, theirs) = (self.amounts(), other.amounts());
        Resources::from_amounts(std::array::from_fn(|at| operation(ours[at], theirs[at])))
    }
}

impl Add for Resources {
    type Output = Resources;
    #[inline]
    fn add(self, other: Resources) -> Resources {
        self.combine(other, u32::saturating_add)
    }
}

impl Sub for Resources {
    type Output = Resources;
    #[inline]
    fn sub(self, other: Resources) -> Resources {
        self.combine(other, u32::saturating_sub)
    }
}

impl Mul<u32> for Resources {
    type Output = Resources;
    #[inline]
    fn mul(self, factor: u32) -> Resources {
        self.combine(self, |amount, _| amount.saturating_mul(factor))
    }
}

impl AddAssign for Resources {
    #[inline]
    fn add_assign(&mut self, other: Resources) {
        *self = *self + other;
    }
}

impl SubAssign for Resources {
    #[inline]
    fn sub_assign(&mut self, other: Resources) {
        *self = *self - other;
    }
}

impl Sum for Resources {
    fn sum<I: Iterator<Item = Resources>>(parts: I) -> Resources {
        parts.fold(Resources::default(), Add::add)
    }
}

/// `8 cores, 16 GiB`, with GPUs when there are any. Disk seldom matters to a reader.
impl fmt::Display for Resources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, {}", count(self.cores, "core"), Megabytes(self.memory_mib.into()))?;
        if self.gpus > 0 {
            write!(f, ", {}", count(self.gpus, "GPU"))?;
        }
        Ok(())
    }
}

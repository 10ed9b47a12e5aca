//! What a node has and a job asks for.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Mul, Sub, SubAssign};

use serde::{Deserialize, Serialize};

use crate::{Megabytes, count};

/// Amounts of each resource. Arithmetic saturates, since the figures come from outside.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Resources {
    pub cores: u32,
    pub memory_mib: u32,
    pub disk_mib: u32,
    pub gpus: u32,
}

impl Resources {
    pub const MOST: Self =
        Self { cores: u32::MAX, memory_mib: u32::MAX, disk_mib: u32::MAX, gpus: u32::MAX };

    /// Cores and memory, with no disk or GPU.
    pub const fn new(cores: u32, memory_mib: u32) -> Self {
        Self { cores, memory_mib, disk_mib: 0, gpus: 0 }
    }

    /// Cores, memory, disk and GPUs, in that order.
    #[inline]
    pub fn amounts(self) -> [u32; 4] {
        [self.cores, self.memory_mib, self.disk_mib, self.gpus]
    }

    #[inline]
    pub fn fits_in(self, room: Resources) -> bool {
        self.cores <= room.cores
            && self.memory_mib <= room.memory_mib
            && self.disk_mib <= room.disk_mib
            && self.gpus <= room.gpus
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
        Resources {
            cores: operation(self.cores, other.cores),
            memory_mib: operation(self.memory_mib, other.memory_mib),
            disk_mib: operation(self.disk_mib, other.disk_mib),
            gpus: operation(self.gpus, other.gpus),
        }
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

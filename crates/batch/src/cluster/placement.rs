//! Says whether a job could be placed, as its scheduler would: now, and on the empty farm.

use std::borrow::Cow;
use std::collections::BTreeSet;

use polder_model::Resources;

use super::fit::HostClasses;
use super::needs::{Capacity, Room, Share};
use super::rooms::{Alikes, survey};
use super::{Alike, Kind, Listing, Needs};

/// Users write the lists of partitions and features that multiply into these.
const MAX_ALTERNATIVES: usize = 256;

pub(super) struct Farm<'a> {
    pub listing: &'a Listing,
    pub classes: &'a HostClasses,
    pub alikes: Vec<Alikes<'a>>,
    /// For each class.
    pub census: Vec<Census>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Census {
    pub hosts: u64,
    /// Those of them that are asleep, and that the server wakes by itself.
    pub on_call: u64,
    pub can_be_rented: bool,
}

/// One set of hosts that a job may be placed in, and how it fares there.
pub(super) struct Placement<'n> {
    pub needs: Cow<'n, Needs>,
    /// For each class, whether it is in the set.
    pub is_allowed: Vec<bool>,
    pub fits_now: bool,
    pub fits_ever: bool,
}

impl<'a> Farm<'a> {
    pub fn new(
        listing: &'a Listing,
        classes: &'a HostClasses,
        rented: impl Iterator<Item = u32>,
    ) -> Self {
        let mut census = vec![Census::default(); classes.unmatched() as usize];
        for (host, class) in listing.hosts.iter().zip(&classes.of_host) {
            census[*class as usize].hosts += 1;
            census[*class as usize].on_call += u64::from(host.is_on_call());
        }
        rented.for_each(|class| census[class as usize].can_be_rented = true);
        Self { listing, classes, alikes: survey(listing, &classes.of_host), census }
    }

    /// The first set of hosts that has room now, or else the first that could ever hold the job.
    pub fn place<'n>(&self, needs: &'n Needs) -> Placement<'n> {
        let mut best = None::<Placement>;
        for needs in self.alternatives(needs) {
            let found = self.place_in(Cow::Owned(needs));
            if found.fits_now {
                return found;
            }
            best = best.filter(|best| best.fits_ever || !found.fits_ever).or(Some(found));
        }
        match best {
            Some(best) if best.fits_ever => best,
            Some(_)
                if matches!(needs.alike, Alike::ValueOf(_)) && !self.some_set_adds_up(needs) =>
            {
                self.place_in(Cow::Borrowed(needs))
            }
            Some(best) => best,
            None => self.place_in(Cow::Borrowed(needs)),
        }
    }

    /// OpenPBS lets a job span its sets of hosts only if none has enough in all, however that is divided.
    fn some_set_adds_up(&self, needs: &Needs) -> bool {
        let (plain, one) = (Kind::default(), Share { parts: 1, devices: 0 });
        let bare = Room { is_whole: false, ..needs.empty(&plain) };
        let chunks = if needs.chunks.is_empty() {
            std::slice::from_ref(&needs.parts)
        } else {
            &needs.chunks
        };
        let asked: Resources =
            chunks.iter().map(|chunk| chunk.size(one, &bare) * chunk.count).sum();
        let sets = self.alternatives(&Needs { features: String::new(), ..needs.clone() });
        let is_allowed = self.classes.allowed(needs);
        sets.iter().any(|set| {
            let is_in = self.classes.allowed(set);
            let classes = || (0..self.classes.unmatched()).filter(|class| is_in[*class as usize]);
            let hosts =
                |class: u32| self.census[class as usize].hosts.try_into().unwrap_or(u32::MAX);
            asked
                .fits_in(classes().map(|class| self.classes.kind(class).total * hosts(class)).sum())
                && classes().map(hosts).fold(0, u32::saturating_add) >= needs.parts.hosts.0
                && classes().any(|class| is_allowed[class as usize])
        })
    }

    /// None, if the job may mix any hosts that it fits.
    fn alternatives(&self, needs: &Needs) -> Vec<Needs> {
        let is_single = needs.parts.most_hosts() == 1 && needs.chunks.is_empty();
        let features: Vec<String> = match &needs.alike {
            _ if is_single => return Vec::new(),
            Alike::Nothing if !needs.queues.contains(',') => return Vec::new(),
            Alike::Nothing => vec![String::new()],
            Alike::OneOf(features) => features.clone(),
            Alike::ValueOf(resource) => {
                let is_its =
                    |feature: &&str| feature.split_once('=').is_some_and(|it| it.0 == resource);
                let all = self.classes.kinds().iter().flat_map(|kind| &kind.features);
                let values = BTreeSet::from_iter(all.map(|feature| &**feature).filter(is_its));
                let unset =
                    Vec::from_iter(values.iter().map(|value| format!("!{value}"))).join("&");
                values.into_iter().map(str::to_owned).chain([unset]).collect()
            }
        };
        let pairs =
            needs.queues.split(',').flat_map(|queue| features.iter().map(move |it| (queue, it)));
        let narrowed = pairs.map(|(queue, feature)| Needs {
            queues: queue.into(),
            features: format!("{}&{feature}", needs.features),
            ..needs.clone()
        });
        narrowed.take(MAX_ALTERNATIVES).collect()
    }

    fn place_in<'n>(&self, needs: Cow<'n, Needs>) -> Placement<'n> {
        let is_allowed = self.classes.allowed(&needs);
        let (named, now) = (self.classes.named_hosts(&needs), self.listing.taken_at);
        let empty = (0..).zip(&self.census).filter(|(class, _)| is_allowed[*class as usize]).map(
            |(class, census)| {
                let hosts = if census.can_be_rented { u32::MAX.into() } else { census.hosts };
                (class, hosts, needs.empty(self.classes.kind(class)))
            },
        );
        let open = self.alikes.iter().filter(|it| it.is_open && is_allowed[it.class as usize]);
        let fits = |rooms: &mut dyn Iterator<Item = (u32, u64, Room)>| {
            let offers = rooms.filter_map(|(class, hosts, room)| {
                let is_named = self.classes.is_named(class, &needs);
                Some(Capacity { hosts, each: needs.parts.capacity(&room)?, is_named })
            });
            needs.parts.can_spread(&mut Vec::from_iter(offers), named)
        };
        let (fits_now, fits_ever) = if needs.chunks.is_empty() {
            let room = |it: &Alikes<'a>| (it.class, it.hosts.len() as u64, it.now(&needs, now).0);
            (fits(&mut open.map(room)), fits(&mut { empty }))
        } else {
            let rooms = |it: &Alikes<'a>| {
                let room = it.now(&needs, now).0;
                Vec::from_iter(it.hosts.iter().map(|position| (*position, room)))
            };
            let mut rooms = Vec::from_iter(open.flat_map(rooms));
            rooms.sort_by_key(|(position, _)| self.listing.hosts[*position].rank);
            let mut hosts = Vec::from_iter(self.listing.hosts.iter().zip(&self.classes.of_host));
            hosts.retain(|(_, class)| is_allowed[**class as usize]);
            hosts.sort_by_key(|(host, _)| host.rank);
            (
                first_fit(&needs, rooms.into_iter().map(|(_, room)| room)),
                first_fit(&needs, hosts.into_iter().map(|(host, _)| needs.empty(&host.kind))),
            )
        };
        Placement { needs, is_allowed, fits_now, fits_ever: fits_ever || fits_now }
    }

    /// The positions of the hosts that could take some of the job at this moment.
    pub fn with_room(&self, needs: &Needs) -> Vec<usize> {
        let is_allowed = self.classes.allowed(needs);
        let has_room = |alikes: &&Alikes| {
            let room = alikes.now(needs, self.listing.taken_at).0;
            let mut parts = needs.chunks.iter().chain([&needs.parts]);
            is_allowed[alikes.class as usize] && parts.any(|parts| parts.fits(parts.least(), &room))
        };
        let mut hosts =
            Vec::from_iter(self.alikes.iter().filter(has_room).flat_map(|it| it.hosts.clone()));
        hosts.sort();
        hosts
    }
}

/// PBS fills each host in turn with whichever chunks still fit, and never goes back.
fn first_fit<'a>(needs: &Needs, rooms: impl Iterator<Item = Room<'a>>) -> bool {
    let mut left = Vec::from_iter(needs.chunks.iter().map(|chunk| chunk.count));
    let one = Share { parts: 1, devices: 0 };
    for mut room in rooms.filter(|room| !room.is_whole || room.free.cores == room.kind.total.cores)
    {
        room.is_whole = false;
        let mut places = needs.parts.on_a_host.1;
        for (chunk, left) in needs.chunks.iter().zip(&mut left) {
            let size: Resources = chunk.size(one, &room);
            let taken = size.times_in(room.free).min(*left).min(places);
            (*left, places, room.free) = (*left - taken, places - taken, room.free - size * taken);
        }
        if left.iter().all(|left| *left == 0) {
            return true;
        }
    }
    false
}

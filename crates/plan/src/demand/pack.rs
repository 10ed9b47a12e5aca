//! The one packer: counts waiting jobs against the room of one node, whether it is up, asleep or
//! yet to be rented.

use polder_model::{Demand, Offer, Resources};

/// What one group has of a node.
#[derive(Clone, Copy)]
pub(crate) struct Packed {
    pub group: usize,
    pub slots: u64,
    /// More than `slots` where several run one after another.
    pub served: u64,
    pub cores: u64,
}

/// Takes groups in order, each with how many requests it has unmet, until `smallest` no longer fits.
/// `turnover` says how many of a group's jobs one slot starts in time.
pub(crate) fn pack(
    groups: impl Iterator<Item = (usize, u64)>,
    demand: &[Demand],
    (offer, room): (&Offer, &mut Resources),
    smallest: Resources,
    turnover: impl Fn(usize) -> u64,
) -> Vec<Packed> {
    let mut packed = Vec::new();
    for (group, unmet) in groups {
        if room.cores == 0 || !smallest.fits_in(*room) {
            break;
        }
        let demand = &demand[group];
        let Some(each) =
            taken_by_each(demand, offer).filter(|each| unmet > 0 && each.fits_in(*room))
        else {
            continue;
        };
        let (most, turnover) = match demand.has_several_nodes() {
            true if !demand.span.may_share_hosts => (1, 1),
            true => (each.times_in(*room), 1),
            false => (each.times_in(*room), turnover(group).max(1)),
        };
        let slots = unmet.div_ceil(turnover).min(most.into());
        *room -= each * slots as u32;
        let cores = if demand.whole_node { each.cores } else { demand.request.cores.max(1) };
        let served = slots.saturating_mul(turnover).min(unmet);
        packed.push(Packed { group, slots, served, cores: slots * u64::from(cores) });
    }
    packed
}

/// What one such job would take of a node, if it fits there at all.
#[inline]
pub(crate) fn taken_by_each(demand: &Demand, offer: &Offer) -> Option<Resources> {
    let whole = offer.fixed_slot.unwrap_or(offer.total);
    let cores = if demand.whole_node { whole.cores } else { demand.request.cores };
    let request = Resources { cores: cores.max(1), ..demand.request };
    (demand.fits.contains(offer.class) && request.fits_in(whole))
        .then(|| offer.fixed_slot.unwrap_or(request))
}

//! Each group's part of the farm, against what it is owed.

use maud::{Markup, html};

use super::{MAX_ROWS, number, page};
use crate::kit::{Pager, table};
use crate::routes::{HttpError, PageRequest};
use crate::shares::{GroupShare, group_shares};

pub(crate) fn shares(PageRequest { shown, query, .. }: &PageRequest) -> Result<Markup, HttpError> {
    let groups =
        shown.cycle.as_ref().map(|cycle| group_shares(&cycle.snapshot)).unwrap_or_default();
    let pager = Pager::new(query, "from", groups.len(), MAX_ROWS)?;
    let widest = groups.iter().map(|group| group.running_cores.max(group.owed_cores())).max();
    let has_gpus = groups.iter().any(|group| group.running_gpus > 0);
    let header = [
        "Group or user",
        "",
        "#Cores in use",
        "#Owed",
        "#Short by",
        "#Full share",
        "#Cores waiting",
        "#GPUs in use",
    ];
    let header = &header[..header.len() - usize::from(!has_gpus)];
    let rows = html! { @for group in &groups[pager.range.clone()] { (row(group, widest.unwrap_or(0), has_gpus)) } };
    let content = html! {
        h1 { "Who has the farm, and who is owed it" }
        @if groups.is_empty() { p.empty { "polder sees no job that runs or could run." } } @else {
            (pager.around(table(header, rows)))
            p.soft {
                "The bar is what a group uses now, and the line what it is owed. The groups that have jobs divide the pool's open "
                "cores by their quotas, and users by their priorities. A group is owed its share as far as it has jobs to fill it. "
                "On Slurm and PBS, shares are estimated from the priorities of waiting jobs."
            }
        }
    };
    Ok(page("Shares", shown, content))
}

fn row(group: &GroupShare, widest: u64, has_gpus: bool) -> Markup {
    let width = |cores: u64| format!("width:{:.1}%", 100.0 * cores as f64 / widest.max(1) as f64);
    let (name, owed) = (group.name.as_deref().unwrap_or("(no account)"), group.owed_cores());
    html! { tr data-key=(name) {
        td.name { (name) }
        td { div.share {
            i.busy style=(width(group.running_cores)) {}
            @if group.name.is_some() { i.owed style=(width(owed)) {} }
        } }
        td.number { (number(group.running_cores)) }
        td.number { @if group.name.is_some() { (number(owed)) } }
        td.number.failed { @if owed > group.running_cores { (number(owed - group.running_cores)) } }
        td.number { @if group.name.is_some() { (number(group.share_cores)) } }
        td.number { (number(group.waiting_cores)) }
        @if has_gpus { td.number { (number(group.running_gpus)) } }
    } }
}

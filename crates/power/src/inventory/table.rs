//! An inventory as a table with a header.

use std::error::Error;
use std::path::Path;

use polder_formats::machines::{Column, MachineTable};
use polder_formats::table::{Row, Table};
use polder_model::{ListedMachine, Mac, Reach};

use super::{Entry, InventoryError, Place, cells};

pub fn read<'a>(file: &'a Path, table: Table) -> Result<Vec<Entry<'a>>, InventoryError> {
    let header = Place { file, line: table.header.line };
    let is_wanted = |column, _: &str| !matches!(column, Column::Count | Column::Gres);
    let table = MachineTable::new(table, is_wanted).map_err(|cause| header.error(cause))?;
    if table.title(Column::Name).or(table.title(Column::Address)).is_none() {
        return Err(header.error("no column names the machines; title one \"name\""));
    }
    let mut entries = Vec::new();
    for row in table.table.rows() {
        let place = Place { file, line: row.line };
        let machine = machine(&table, &row).map_err(|cause| place.error(cause))?;
        entries.extend(machine.map(|machine| Entry { place, machine }));
    }
    Ok(entries)
}

/// Nothing, for a row that is not about a machine.
fn machine(table: &MachineTable, row: &Row) -> Result<Option<ListedMachine>, Box<dyn Error>> {
    let cell = |column| table.cell(row, column);
    let is_reachable = [Column::Mac, Column::Address, Column::Bmc]
        .into_iter()
        .any(|column| cell(column).is_some());
    if table.is_comment(row)?
        || (!is_reachable && cell(Column::Name).is_none_or(|name| is_remark(row, name)))
    {
        return Ok(None);
    }
    table.check_width(row)?;
    let name = cells::name(
        cell(Column::Name)
            .or(cell(Column::Address))
            .ok_or("this machine has no name; give it one")?,
    )?;
    let under = |column| {
        move |cause| format!("under {:?}, {cause}", table.title(column).unwrap_or_default())
    };
    let mac = cell(Column::Mac).map(|mac| mac.parse::<Mac>().map_err(|error| error.to_string()));
    let address =
        cell(Column::Address).map(cells::address).transpose().map_err(under(Column::Address))?;
    let reach = Reach {
        mac: mac.transpose().map_err(under(Column::Mac))?,
        address: address.or(name.parse().ok()),
        bmc: cell(Column::Bmc).map(cells::controller).transpose().map_err(under(Column::Bmc))?,
    };
    Ok(Some(ListedMachine {
        name,
        reach,
        cores: table.count(row, Column::Cores)?,
        memory_mib: table.memory_mib(row)?,
        gpus: table.count(row, Column::Gpus)?,
        os: cell(Column::Os).map(Into::into),
        idle_watts: table.idle_watts(row)?,
    }))
}

/// A sum, or a heading or note on its own. A row that has another separator than the header is
/// neither.
fn is_remark(row: &Row, name: &str) -> bool {
    let is_alone = row.cells.iter().filter(|cell| !cell.is_empty()).count() == 1;
    let has_mac = name.split([' ', ',', ';', '\t', '|']).any(|word| word.parse::<Mac>().is_ok());
    MachineTable::is_sum(name) || (is_alone && name.contains(' ') && !has_mac)
}

//! A report: one page with headline figures, charts and a table.

use maud::{Markup, Render, html};

use super::table::grid;
use super::{Chart, Frame, Unit, prose};

#[derive(Default)]
pub struct Sheet {
    pub title: String,
    pub lead: String,
    pub figures: Vec<Figure>,
    pub sections: Vec<Section>,
    pub charts: Vec<Chart>,
    pub table: Table,
    /// How the figures were made.
    pub method: Vec<String>,
    pub appendix: Vec<Section>,
}

pub struct Section {
    pub title: String,
    pub text: String,
    pub is_code: bool,
}

impl Render for Section {
    fn render(&self) -> Markup {
        html! {
            h2 { (self.title) }
            @if self.is_code { pre { (self.text) } } @else { p { (prose(&self.text)) } }
        }
    }
}

pub struct Figure {
    pub value: String,
    pub label: String,
    pub note: String,
}

#[derive(Default)]
pub struct Table {
    pub header: Vec<String>,
    /// The header for programs, as in `wait_mean_s`.
    pub keys: Vec<String>,
    pub rows: Vec<Vec<Cell>>,
}

pub enum Cell {
    Text(String),
    Number(Unit, f64),
}

impl Figure {
    pub fn new(value: String, label: &str, note: impl Into<String>) -> Self {
        Self { value, label: label.into(), note: note.into() }
    }
}

pub fn figures(figures: &[Figure]) -> Markup {
    html! { div.figures { @for figure in figures {
        div { b { (figure.value) } span { (figure.label) } small { (figure.note) } }
    } } }
}

impl Sheet {
    pub fn page(&self) -> Markup {
        Frame { title: &self.title, ..Frame::default() }.around(html! {
            h1 { (self.title) }
            p { (prose(&self.lead)) }
            (figures(&self.figures))
            @for section in &self.sections { (section) }
            div.charts { @for chart in &self.charts { (chart) } }
            h2 { "The figures" }
            (self.table)
            h2 { "How they were made" }
            ul { @for line in &self.method { li { (prose(line)) } } }
            @for section in &self.appendix { (section) }
        })
    }
}

impl Render for Table {
    fn render(&self) -> Markup {
        let is_number = |column: usize| {
            matches!(self.rows.first().and_then(|it| it.get(column)), Some(Cell::Number(..)))
        };
        let marked = |(column, name)| format!("{}{name}", if is_number(column) { "#" } else { "" });
        let header: Vec<_> = self.header.iter().enumerate().map(marked).collect();
        let table = grid(
            &header.iter().map(String::as_str).collect::<Vec<_>>(),
            html! {
                @for row in &self.rows { tr { @for (column, cell) in row.iter().enumerate() {
                    @let label = self.header.get(column);
                    @match cell {
                        Cell::Text(text) => td.tight data-label=[label] { (text) },
                        Cell::Number(unit, value) => td.number data-label=[label] { (unit.show(*value)) },
                    }
                } } }
            },
        );
        // It may have any number of columns, so each cell carries its own label for a phone's cards.
        html! { div.scroll.cards.wide tabindex="0" { (table) } }
    }
}

impl Table {
    /// Numbers are plain, durations in seconds, and one that is not known is empty.
    pub fn csv(&self) -> String {
        let field = |cell: &Cell| match cell {
            // A spreadsheet would run it as a formula.
            Cell::Text(text) if text.trim_start().starts_with(['=', '+', '-', '@']) => {
                format!("'{text}")
            }
            Cell::Text(text) => text.clone(),
            Cell::Number(_, value) if value.is_finite() => {
                ((value * 1e6).round() / 1e6 + 0.0).to_string()
            }
            Cell::Number(..) => String::new(),
        };
        let mut writer = csv::WriterBuilder::new().flexible(true).from_writer(Vec::new());
        let rows = self.rows.iter().map(|row| row.iter().map(field).collect());
        // Writing to memory cannot fail.
        std::iter::once(self.keys.clone())
            .chain(rows)
            .for_each(|row| drop(writer.write_record(row)));
        String::from_utf8_lossy(&writer.into_inner().unwrap_or_default()).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text_in_a_page_and_in_a_spreadsheet() {
        let row = vec![
            Cell::Text("=1+1,<b>\"".into()),
            Cell::Number(Unit::Number, -2.5),
            Cell::Number(Unit::Usd, f64::NAN),
        ];
        let table = Table {
            keys: ["a", "b", "c"].map(String::from).into(),
            rows: vec![row],
            ..Table::default()
        };
        assert_eq!(table.csv(), "a,b,c\n\"'=1+1,<b>\"\"\",-2.5,\n");
        assert!(table.render().into_string().contains("=1+1,&lt;b&gt;&quot;"));
    }

    #[test]
    fn each_cell_has_its_label_for_a_phone() {
        let row = vec![Cell::Text("polder".into()), Cell::Number(Unit::Usd, 3.0)];
        let header = ["Policy", "Cost"].map(String::from).into();
        let shown = Table { header, rows: vec![row], ..Table::default() }.render().into_string();
        for part in ["cards", r#"data-label="Policy">polder"#, r#"data-label="Cost">$3"#] {
            assert!(shown.contains(part), "{shown}");
        }
    }
}

//! Reads one expression a line, and prints one value a line in ClassAd syntax.

use std::io::{self, BufRead, BufReader, ErrorKind, Write};

use encoding_rs_io::DecodeReaderBytesBuilder;
use polder_classad::{Ad, Expr, Value};

fn main() -> io::Result<()> {
    match evaluate_lines() {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}

fn evaluate_lines() -> io::Result<()> {
    let input = DecodeReaderBytesBuilder::new().strip_bom(true).build(io::stdin().lock());
    let mut out = io::stdout().lock();
    for (index, line) in BufReader::new(input).split(b'\n').enumerate() {
        let value = match Expr::parse(&String::from_utf8_lossy(&line?)) {
            Ok(expr) => expr.eval(&Ad::new(), None, jiff::Timestamp::now().as_second()),
            Err(error) => {
                eprintln!("line {}: {error}", index + 1);
                Value::Error
            }
        };
        writeln!(out, "{value}")?;
    }
    Ok(())
}

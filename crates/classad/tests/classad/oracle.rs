//! HTCondor's own evaluator and matchmaker, through its Python bindings.

use std::io::Write;
use std::process::{Command, Output};

/// Prints each expression's value as a constant. An ad is shown as `[ size = N ]`.
const EVALUATE: &str = r#"
import sys, htcondor2, classad2
my, target = map(classad2.ClassAd, sys.argv[2:])
def simplified(text): return repr(classad2.ExprTree(text).simplify(my, target))
def constant(text):
    value = simplified(text)
    if value[0] == "[": return "[ size = %s ]" % simplified(f"size({text})")
    if value.startswith("relTime"): return "relTime(%s)" % simplified(f"real({text})")
    if value[0] != "{": return value
    return "{%s}" % ",".join(constant(f"({text})[{i}]") for i in range(int(simplified(f"size({text})"))))
for line in open(sys.argv[1]):
    try: print(constant(line), flush=True)
    except Exception: print("error", flush=True)
"#;

/// HTCondor's value for each expression, or `None` where it crashed.
pub fn values(expressions: &[String], my: &str, target: &str) -> Vec<Option<String>> {
    let mut values = Vec::new();
    while values.len() < expressions.len() {
        let output = python(EVALUATE, &expressions[values.len()..].join("\n"), &[my, target]);
        let crashed = output.status.code().is_none();
        assert!(crashed || output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        values.extend(String::from_utf8_lossy(&output.stdout).lines().map(|it| Some(it.into())));
        values.extend(crashed.then_some(None));
    }
    values
}

/// Runs a script whose first argument is a file that holds `input`.
pub fn python(script: &str, input: &str, arguments: &[&str]) -> Output {
    let mut file = tempfile::NamedTempFile::new().expect("a temporary file");
    file.write_all(input.as_bytes()).expect("room for the input");
    let mut command = Command::new("python3");
    command.args(["-c", script]).arg(file.path()).args(arguments).env("CONDOR_CONFIG", "ONLY_ENV");
    command.output().expect("python3 runs")
}

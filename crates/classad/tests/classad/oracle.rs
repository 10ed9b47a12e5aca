//! HTCondor's own evaluator and matchmaker, through its Python bindings.

use std::io::Write;
use std::process::{Command, Output};

/// Prints each expression's value as a constant. An ad is shown as `[ size = N ]`.
const EVALUATE: &str = r#"
import os, sys, htcondor2, classad2
my, target = map(classad2.ClassAd, sys.argv[2:])
def simplified(text): return repr(classad2.ExprTree(text).simplify(my, target))
def constant(text):
    value = simplified(text)
    if value[0] == "[": return "[ size = %s ]" % simplified(f"size({text})")
    if value.startswith("relTime"): return "relTime(%s)" % simplified(f"real({text})")
    if value[0] != "{": return value
    return "{%s}" % ",".join(constant(f"({text})[{i}]") for i in range(int(simplified(f"size({text})"))))
lines = open(sys.argv[1], "rb", buffering=0)
while os.fork():  # After a crash, the next child reads on.
    if os.wait()[1] == 0: sys.exit()
    print("crashed", flush=True)
for line in lines:
    try: print(constant(line.decode()), flush=True)
    except Exception: print("error", flush=True)
os._exit(0)
"#;

/// HTCondor's value for each expression, or `None` where it crashed.
pub fn values(expressions: &[String], my: &str, target: &str) -> Vec<Option<String>> {
    let output = python(EVALUATE, &expressions.join("\n"), &[my, target]);
    let lines = String::from_utf8_lossy(&output.stdout);
    let values: Vec<_> =
        lines.lines().map(|line| (line != "crashed").then(|| line.into())).collect();
    assert_eq!(values.len(), expressions.len(), "{}", String::from_utf8_lossy(&output.stderr));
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

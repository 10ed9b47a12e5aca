//! Seeded random expressions over every operator and function.

use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

/// The ad in which the expressions are evaluated.
pub const MY: &str = r#"[ Cpus = 8; Load = 0.25; Owner = "alice"; Idle = true; Twice = Cpus * 2;
    Wanted = TARGET.Memory; Fault = 1 / 0; Sizes = { 1, 2, Cpus }; Inner = [ a = 1; b = Cpus + a ];
    Fits = Capability >= 7.5; Outside = Memory + Nothing + TARGET.Site + Twice ]"#;
/// The ad that it is matched with.
pub const TARGET: &str = r#"[ Cpus = 4; Memory = 2048; Site = "CERN"; Back = TARGET.Cpus + Twice;
    Tags = { "a", Site }; Gpu1 = [ Capability = 8.0; a = 5 ]; Gpus = { Gpu1, [ Capability = 7.0 ] } ]"#;

/// In a form, `$` and a kind's letter stand for an expression of that kind, and `$*` for any.
struct Kind {
    letter: char,
    leaves: &'static str,
    forms: &'static str,
}

const KINDS: &[Kind] = &[
    Kind {
        letter: 'i',
        leaves: "0 ¦ 1 ¦ 2 ¦ 3 ¦ 7 ¦ -1 ¦ -5 ¦ 64 ¦ 1000 ¦ 90061 ¦ 4294967297 ¦ 9223372036854775807 ¦ \
            Cpus ¦ MY.cpus ¦ target.CPUS ¦ Memory ¦ Twice ¦ Wanted ¦ Back ¦ Inner.b ¦ 'Cpus' ¦ \
            (time() - CurrentTime)",
        forms: r#"$i + $i ¦ $i - $i ¦ $i * $i ¦ $i / $i ¦ $i % $i ¦ -$i ¦ +$i ¦ ~$i ¦ $i & $i ¦
            $i | $i ¦ $i ^ $i ¦ $i << $i ¦ $i >> $i ¦ $i >>> $i ¦ int($*) ¦ floor($n) ¦ ceil($n) ¦
            ceiling($n) ¦ round($n) ¦ pow($i, $i) ¦ quantize($i, $i) ¦ quantize($n, $l) ¦ size($s) ¦
            size($l) ¦ size($a) ¦ sum($l) ¦ min($l) ¦ max($l) ¦ strcmp($s, $s) ¦ stricmp($s, $s) ¦
            versioncmp($v, $v) ¦ stringListSize($c) ¦ stringListSize($c, $d) ¦ stringListSum($c) ¦
            stringListMin($c) ¦ stringListMax($c, $d) ¦ countMatches($b, $l) ¦ getYear($t) ¦
            countMatches(Fits, Gpus) ¦ getMonth($t) ¦ getDayOfYear($t) ¦ getDayOfMonth($t) ¦
            getDayOfWeek($t) ¦ getDays($t) ¦ getHours($t) ¦ getMinutes($t) ¦ getSeconds($t)"#,
    },
    Kind {
        letter: 'n',
        leaves: r#"0.0 ¦ 1.0 ¦ 2.5 ¦ -0.5 ¦ .1 ¦ 3.5 ¦ 1e3 ¦ 1.5E-7 ¦ 1e308 ¦ Load ¦ 2 ¦ real("INF")"#,
        forms: "$n + $n ¦ $n - $i ¦ $n * $n ¦ $i / $n ¦ $n % $i ¦ -$n ¦ real($*) ¦ pow($n, $n) ¦ \
            quantize($n, $n) ¦ avg($l) ¦ stringListAvg($c) ¦ $i",
    },
    Kind {
        letter: 'b',
        leaves: "true ¦ false ¦ TRUE ¦ Idle ¦ undefined ¦ isInteger(random(9)) ¦ isReal(random())",
        forms: r#"$b && $b ¦ $b || $b ¦ !$b ¦ $n < $n ¦ $i <= $i ¦ $s > $s ¦ $n >= $i ¦ $s == $s ¦
            $i != $n ¦ $* == $* ¦ $* =?= $* ¦ $s =!= $s ¦ $i is $i ¦ $* isnt $* ¦ $t < $t ¦ $l is $l ¦
            bool($*) ¦ isUndefined($*) ¦ isError($*) ¦ isString($*) ¦ isInteger($*) ¦ isReal($*) ¦
            isBoolean($*) ¦ isList($*) ¦ isClassAd($*) ¦ isAbsTime($t) ¦ isRelTime($t) ¦
            member($*, $l) ¦ identicalMember($*, $l) ¦ anyCompare($o, $l, $n) ¦
            allCompare($o, $l, $n) ¦ regexp($p, $s) ¦ regexp($p, $s, $f) ¦ regexpMember($p, $l) ¦
            regexpMember($p, split($c), $f) ¦ stringListMember($s, $c) ¦ versionLT($v, $v) ¦
            stringListMember($s, $c, $d) ¦ stringListIMember($s, $c) ¦ versionLE($v, $v) ¦
            stringListSubsetMatch($c, $c) ¦ stringListISubsetMatch($c, $c, $d) ¦ versionGT($v, $v) ¦
            stringListsIntersect($c, $c) ¦ stringListsIntersect($c, $c, $d) ¦ versionGE($v, $v) ¦
            stringList_regexpMember($p, $c) ¦ stringList_regexpMember($p, $c, $d, $f) ¦
            versionEQ($v, $v) ¦ version_in_range($v, $v, $v) ¦ unresolved(Outside, $p)"#,
    },
    Kind {
        letter: 's',
        leaves: r#""" ¦ "a" ¦ "A" ¦ "b" ¦ "abc" ¦ "Hello World" ¦ "12" ¦ " 3.5x" ¦ "true" ¦ "0x1F" ¦
            "slot1@node7" ¦ "q\"\\\t" ¦ "1 + 2" ¦ "Cpus" ¦ "1e" ¦ Owner ¦ Site ¦ unparse(Twice) ¦
            unparse(Nothing) ¦ unresolved(Outside)"#,
        forms: r#"string($*) ¦ strcat($s, $*) ¦ strcat($*, $s, $i) ¦ join($d, $l) ¦ join($l) ¦
            join($d, $*, $*) ¦ substr($s, $i) ¦ substr($s, $i, $i) ¦ toUpper($s) ¦ toLower($*) ¦
            regexps($p, $s, $r) ¦ regexps($p, $s, $r, $f) ¦ replace($p, $s, $r) ¦ interval($i) ¦
            replaceAll($p, $s, $r) ¦ replaceAll($p, $c, $r, $f) ¦ formatTime($t) ¦ $c ¦ $v ¦
            formatTime($i, "%Y-%m-%d %H:%M:%S %a %b %j")"#,
    },
    Kind {
        letter: 'l',
        leaves: r#"{} ¦ {1, 2, 3} ¦ {2.5, 1} ¦ {"a", "B"} ¦ {1, undefined} ¦ Sizes ¦ Tags ¦ Gpus"#,
        forms: "{$i, $n} ¦ {$*} ¦ {$s, $s} ¦ {$a, $a} ¦ {$i, $*, $i} ¦ split($c) ¦ split($c, $d) ¦ \
            splitUserName($s) ¦ splitSlotName($s) ¦ evalInEachContext(a + $i, $l)  ¦ evalInEachContext(Capability + Cpus, Gpus)",
    },
    Kind {
        letter: 'a',
        leaves: "[] ¦ [a = 1] ¦ [a = b; b = 2.5] ¦ Inner ¦ Gpu1",
        forms: "[a = $*] ¦ [b = $*; A = b] ¦ [Cpus = 1; a = $i] ¦ splitTime($t) ¦ splitTime($i)",
    },
    Kind {
        letter: 't',
        leaves: r#"absTime("2024-02-29T13:14:15+01:00") ¦ absTime("2001-09-09T01:46:40Z") ¦
            relTime("1+02:03:04") ¦ relTime("-5:30") ¦ relTime("2h 5s") ¦ relTime(90) ¦ relTime(1.5) ¦
            absTime(1700000000) ¦ timeZoneOffset()"#,
        forms: "$t + $t ¦ $t - $t ¦ $t * $n ¦ $i * $t ¦ $t / $i ¦ -$t ¦ absTime($i) ¦ relTime($n) ¦ \
            absTime($i, 3600) ¦ relTime($t) ¦ absTime($t)",
    },
    Kind { letter: 'u', leaves: "undefined ¦ error ¦ Nothing ¦ Fault ¦ MY.Memory", forms: "" },
    Kind {
        letter: 'c',
        leaves: r#""a,b,c" ¦ "A, b" ¦ "1,2, 3" ¦ "1.5 -2" ¦ "a;b; c" ¦ "a,,b, ,c," ¦ "" ¦ " " ¦ "-4""#,
        forms: "",
    },
    Kind { letter: 'd', leaves: r#""," ¦ ";" ¦ " " ¦ ", " ¦ "" ¦ "b""#, forms: "" },
    Kind {
        letter: 'v',
        leaves: r#""8.9.1" ¦ "8.10.0" ¦ "23.0" ¦ "8.09" ¦ "8.9" ¦ "007" ¦ "0" ¦ "1a" ¦ "100""#,
        forms: "",
    },
    Kind {
        letter: 'p',
        leaves: r#""a" ¦ "^[a-c]+$" ¦ "(l+)o" ¦ "(\\w+)@(.*)" ¦ "\\d" ¦ "^(?!a)" ¦ "(" ¦ "b|(C)" ¦
            "(.)\\1" ¦ "l ." ¦ "[[:upper:]]" ¦ "\\bW""#,
        forms: "",
    },
    Kind { letter: 'r', leaves: r#""x" ¦ "" ¦ "\\0\\0" ¦ "<\\1>" ¦ "\\2\\n""#, forms: "" },
    Kind { letter: 'f', leaves: r#""i" ¦ "" ¦ "I" ¦ "x" ¦ "ms" ¦ "f" ¦ "g""#, forms: "" },
    Kind {
        letter: 'o',
        leaves: r#""<" ¦ "<=" ¦ "==" ¦ "!=" ¦ ">" ¦ ">=" ¦ "is" ¦ "isnt" ¦ "=?=""#,
        forms: "",
    },
];

/// `$=` is the kind that was asked for.
const FORMS_OF_ANY_KIND: &str = r#"$b ? $= : $= ¦ ifThenElse($b, $=, $=) ¦ (($u) ?: ($=)) ¦
    (($=) ?: ($*)) ¦ {$=, $=}[$i] ¦ ($l)[0] ¦ ($a).a ¦ ($a)["A"] ¦ [x = $=].x ¦ eval($i) ¦ eval($s) ¦ debug($=) ¦
    noSuchFunction($*) ¦ size($*, $*) ¦ strcat()"#;

pub struct Generator {
    rng: ChaCha8Rng,
    /// How often an operand is of any kind rather than the fitting one.
    misfit_share: f64,
}

impl Generator {
    pub fn new(seed: u64, misfit_share: f64) -> Self {
        Self { rng: ChaCha8Rng::seed_from_u64(seed), misfit_share }
    }

    pub fn expression(&mut self) -> String {
        let (letter, depth) =
            (self.pick("i ¦ i ¦ n ¦ b ¦ b ¦ s ¦ l ¦ t"), self.rng.random_range(1..5));
        self.of_kind(letter.chars().next().expect("a letter"), depth)
    }

    fn of_kind(&mut self, letter: char, depth: u32) -> String {
        let kind = match KINDS.iter().find(|it| it.letter == letter) {
            Some(kind) if !self.rng.random_bool(self.misfit_share) => kind,
            _ => KINDS[..8].choose(&mut self.rng).expect("there are kinds"),
        };
        if depth == 0 || kind.forms.is_empty() {
            return self.pick(kind.leaves).into();
        }
        let forms = if self.rng.random_bool(0.15) { FORMS_OF_ANY_KIND } else { kind.forms };
        let mut pieces = self.pick(forms).split('$');
        let mut text = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let letter = piece.chars().next().filter(|it| *it != '=').unwrap_or(kind.letter);
            let depth = self.rng.random_range(0..depth);
            let operand = self.of_kind(letter, depth);
            // Leaving some operands bare tests precedence.
            let bare = depth == 0 || self.rng.random_bool(0.4);
            text += &if bare { operand } else { format!("({operand})") };
            text += &piece[1..];
        }
        text
    }

    fn pick(&mut self, choices: &'static str) -> &'static str {
        let choices: Vec<_> = choices.split('¦').collect();
        choices.choose(&mut self.rng).expect("there are choices").trim()
    }
}

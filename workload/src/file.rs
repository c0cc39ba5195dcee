//! Reads a workload file and reports each error with its line.

use std::{
    collections::BTreeMap,
    fmt,
    ops::Range,
    path::{Path, PathBuf},
    time::Duration,
};

use benchfleet_shared::{
    suggest::suggest_name,
    text_file::read_text,
    validation::{ErrorPath, ValidationError},
    values::Problem,
};
use indexmap::IndexMap;
use itertools::Itertools;
use jiff::SignedDuration;
use serde::{Deserialize, de::IntoDeserializer};
use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

use crate::{
    collector::FileCollector,
    definition::{Workload, WorkloadKind},
    expr::Expr,
    one_of::OneOf,
    probe::Probe,
    problems,
    space::ParamList,
    validate::SpaceSummary,
};

pub const MAX_WORKLOAD_BYTES: u64 = 8 << 20;

/// A workload that has passed every check that needs no device.
pub struct WorkloadFile {
    pub workload: Workload,
    /// The directory that the bundle's paths are relative to.
    pub root: PathBuf,
    pub space_summary: SpaceSummary,
    /// The warnings from converting a T1 file: unsupported settings and missing files.
    pub warnings: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub struct FileError {
    path: PathBuf,
    /// The line's number and text.
    line: Option<(usize, String)>,
    message: String,
}

impl FileError {
    pub fn new(path: &Path, message: impl fmt::Display) -> Self {
        Self { path: path.into(), line: None, message: message.to_string() }
    }

    /// Returns the message without the path and the line.
    pub fn message(&self) -> &str {
        &self.message
    }
}

impl fmt::Display for FileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.line {
            Some((line_number, text)) => {
                write!(f, "{}:{line_number}: {}\n{line_number:>5} | {text:.140}", self.path.display(), self.message)
            }
            None => write!(f, "{}: {}", self.path.display(), self.message),
        }
    }
}

/// The keys that every kind of workload has. The remaining keys are deserialised according to the kind.
#[derive(Deserialize)]
struct CommonKeys {
    name: String,
    #[serde(default)]
    kind: KindName,
    problems: Option<OneOf<String, Vec<Problem>>>,
    #[serde(default)]
    params: IndexMap<String, ParamList>,
    #[serde(default)]
    constraints: Vec<Expr>,
    budget: Option<u32>,
    time_budget: Option<SignedDuration>,
    timeout: Option<SignedDuration>,
    flops: Option<Expr>,
    bytes: Option<Expr>,
    #[serde(default)]
    metrics: BTreeMap<String, Expr>,
}

const COMMON_KEYS: [&str; 11] = [
    "name",
    "kind",
    "problems",
    "params",
    "constraints",
    "budget",
    "time_budget",
    "timeout",
    "flops",
    "bytes",
    "metrics",
];

#[derive(Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum KindName {
    #[default]
    Kernel,
    Probe,
    Command,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ProbeKeys {
    probe: Probe,
}

impl WorkloadFile {
    pub fn read(path: &Path) -> Result<Self, FileError> {
        let text = read_text(path, MAX_WORKLOAD_BYTES).map_err(|error| FileError::new(path, error))?;
        if Self::is_json(&text) {
            return Err(FileError::new(
                path,
                "the file is JSON; `benchfleet convert` converts a T1 file to a workload",
            ));
        }
        Self::parse(path, &text, false)
    }

    /// Returns whether `text` starts with a brace, which no TOML document does.
    pub fn is_json(text: &str) -> bool {
        text.trim_start().starts_with('{')
    }

    /// Parses `text` as the content of the file `path`. If `lenient`, a file that it names may be missing.
    pub fn parse(path: &Path, text: &str, lenient: bool) -> Result<Self, FileError> {
        let directory = std::path::absolute(path).and_then(|path| path.parent().unwrap_or(&path).canonicalize());
        let directory = directory.map_err(|error| FileError::new(path, error))?;
        let create_error = |span: Option<Range<usize>>, message: String| {
            let line_index =
                span.map(|span| text.as_bytes()[..span.start].iter().filter(|&&byte| byte == b'\n').count());
            let line =
                line_index.map(|line_index| (line_index + 1, text.lines().nth(line_index).unwrap_or_default().into()));
            FileError { path: path.into(), line, message }
        };
        let convert_toml_error = |error: toml::de::Error| {
            create_error(error.span(), format_serde_error(error.message(), error.span(), text))
        };

        let document = DeTable::parse(text).map_err(convert_toml_error)?;
        let select_keys = |is_common: bool| {
            let entries =
                document.get_ref().iter().filter(|(key, _)| COMMON_KEYS.contains(&key.get_ref().as_ref()) == is_common);
            let table: DeTable = entries.map(|(key, value)| (key.clone(), value.clone())).collect();
            Spanned::new(document.span(), table).into_deserializer()
        };
        let parse_kernel = || Deserialize::deserialize(select_keys(false)).map(WorkloadKind::Kernel);
        // A misspelt `name` is reported as an unknown key, which is more useful than reporting a missing key.
        let common_keys = CommonKeys::deserialize(select_keys(true)).map_err(|error| match parse_kernel() {
            Err(kernel_error)
                if error.message().starts_with("missing") && kernel_error.message().starts_with("unknown") =>
            {
                kernel_error
            }
            _ => error,
        });
        let common_keys = common_keys.map_err(convert_toml_error)?;
        let kind = match common_keys.kind {
            KindName::Kernel => parse_kernel(),
            KindName::Command => Deserialize::deserialize(select_keys(false)).map(WorkloadKind::Command),
            KindName::Probe => ProbeKeys::deserialize(select_keys(false)).map(|keys| WorkloadKind::Probe(keys.probe)),
        };
        build_workload_file(common_keys, kind.map_err(convert_toml_error)?, FileCollector::new(&directory, lenient))
            .map_err(|error| {
                let span = find_key_span(&DeValue::Table(document.get_ref().clone()), &error.path);
                create_error(span, error.to_string())
            })
    }
}

fn build_workload_file(
    common_keys: CommonKeys,
    kind: WorkloadKind,
    mut collector: FileCollector,
) -> Result<WorkloadFile, ValidationError> {
    let problems = match common_keys.problems {
        None => match kind {
            WorkloadKind::Probe(probe) => probe.list_problems(),
            WorkloadKind::Kernel(_) | WorkloadKind::Command(_) => vec![Problem::default()],
        },
        Some(OneOf::Compound(problems)) => problems,
        Some(OneOf::Single(file)) => {
            let path = collector.resolve_path(&file).at_path("problems")?;
            let text = read_text(&path, MAX_WORKLOAD_BYTES).at_path(&file).at_path("problems")?;
            problems::parse_problems(&text).at_path(&file).at_path("problems")?
        }
    };
    let problems = problems.into_iter().unique_by(Problem::to_id).collect_vec();
    match &kind {
        WorkloadKind::Kernel(kernel) => collector.add_kernel(kernel, &problems)?,
        WorkloadKind::Command(command) => collector.add_files(&command.files)?,
        WorkloadKind::Probe(_) => {}
    }
    let warnings = collector
        .iter_missing_files()
        .map(|name| format!("{} is missing from the workload's directory; a run requires it", name.display()))
        .collect();
    let (bundle, root) = collector.into_bundle();
    let default_timeout = match kind {
        WorkloadKind::Kernel(_) | WorkloadKind::Probe(_) => Duration::from_secs(10),
        WorkloadKind::Command(_) => Duration::from_mins(10),
    };
    let timeout = common_keys.timeout.map_or(Ok(default_timeout), Duration::try_from).at_path("timeout")?;
    let time_budget = common_keys.time_budget.map(Duration::try_from).transpose().at_path("time_budget")?;
    let CommonKeys { name, params, constraints, budget, flops, bytes, metrics, .. } = common_keys;
    let workload = Workload {
        name,
        problems,
        params,
        constraints,
        budget,
        time_budget,
        timeout,
        flops,
        bytes,
        metrics,
        kind,
        bundle,
    };
    workload.validate()?;
    Ok(WorkloadFile { space_summary: workload.summarize_space()?, workload, root, warnings })
}

/// Returns the span of the dotted `key`, or of its longest prefix that exists in `document`.
fn find_key_span(document: &DeValue, key: &str) -> Option<Range<usize>> {
    let spans = key.split('.').scan(document, |value, segment| {
        let child = value.get(segment).or_else(|| value.get(segment.parse::<usize>().ok()?))?;
        *value = child.get_ref();
        Some(child.span())
    });
    spans.last()
}

/// Adds a suggestion to serde's "unknown field `x`, expected one of `a`, `b`".
fn format_serde_error(message: &str, span: Option<Range<usize>>, text: &str) -> String {
    let mut quoted_names = message.split('`').skip(1).step_by(2);
    let (Some(error_kind @ ("unknown field" | "unknown variant")), Some(unknown_name)) =
        (message.split(" `").next(), quoted_names.next())
    else {
        return message.replace("missing field", "missing key");
    };
    if error_kind == "unknown variant" {
        return format!("unknown value `{unknown_name}`; {}", suggest_name(unknown_name, quoted_names));
    }
    let in_table = span.is_some_and(|span| text[..span.start].lines().any(|line| line.trim_start().starts_with('[')));
    if in_table && COMMON_KEYS.contains(&unknown_name) {
        return format!("unknown key `{unknown_name}` in this table; move it above the first [table]");
    }
    if unknown_name == "command" && !in_table {
        return "unknown key `command`; a command workload requires `kind = \"command\"`".into();
    }
    format!(
        "unknown key `{unknown_name}`; {}",
        suggest_name(unknown_name, quoted_names.chain(COMMON_KEYS.into_iter().filter(|_| !in_table)))
    )
}

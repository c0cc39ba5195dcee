//! The keys of a command workload: any program, run without a shell.

use std::{collections::BTreeMap, sync::LazyLock};

use benchfleet_shared::{
    measurement::Labels,
    suggest::suggest_name,
    validation::{ErrorPath, NestedPath, ValidationError, check_labels, check_name, require},
    values::{Problem, Scalar, Values},
};
use itertools::Itertools;
use regex_lite::{Captures, Regex};
use serde::{Deserialize, Serialize};

const MAX_ROUNDS: u32 = 10_000;
const MAX_DEVICES: u32 = 64;
const MAX_VARIANTS: usize = 100;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Command {
    pub command: Vec<String>,
    /// The files and directories that are copied into the working directory.
    #[serde(default)]
    pub files: Vec<String>,
    #[serde(default = "get_default_count::<10>")]
    pub rounds: u32,
    /// The number of devices that are leased together, all on one node.
    #[serde(default = "get_default_count::<1>")]
    pub devices: u32,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// The labels that are recorded with each measurement.
    #[serde(default)]
    pub labels: Labels,
    /// The path of a result file that the command writes in another tool's format.
    pub result: Option<String>,
    #[serde(default)]
    pub variant: Vec<CommandVariant>,
}

fn get_default_count<const N: u32>() -> u32 {
    N
}

/// The command run under a tool or setting whose overhead is measured.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CommandVariant {
    pub label: String,
    pub revision: Option<String>,
    pub mode: Option<String>,
    #[serde(default)]
    pub wrapper: Vec<String>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
}

/// How a change to a command's program is detected.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ProgramSource<'a> {
    /// The program is one of the workload's files, and therefore part of the version.
    Bundle,
    /// The program with this name or path is installed on the node, and its hash is part of the stack.
    Node(&'a str),
    /// The installed program depends on a parameter or the problem, so no earlier result is known to hold.
    Variable,
}

/// A command whose placeholders are expanded.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Invocation {
    pub wrapper: Vec<String>,
    #[serde(rename = "words")]
    pub arguments: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub result: Option<String>,
}

/// Expands each `{NAME}` in `text`. Other braces are kept, as in JSON or a shell's `${X}`, and `{{NAME}}` expands to
/// `{NAME}`.
fn expand_placeholders(
    text: &str,
    resolve_name: impl Fn(&str) -> Result<String, ValidationError>,
) -> Result<String, ValidationError> {
    static PLACEHOLDERS: LazyLock<Regex> = LazyLock::new(|| {
        // The pattern matches arithmetic as a name, so that it is rejected instead of passed to the program.
        let name = r"[A-Za-z_]\w*(?: *[-+*/%]+ *\w+)*";
        Regex::new(&format!(r"\$\{{{name}\}}|\{{(\{{{name}\}})\}}|\{{({name})\}}"))
            .expect("the placeholder pattern is a valid regular expression")
    });
    let mut error = text
        .contains('\0')
        .then(|| ValidationError::from_message(format!("the string {text:?} contains a NUL character")));
    let expanded = PLACEHOLDERS.replace_all(text, |captures: &Captures| match captures.get(2) {
        Some(name) => resolve_name(name.as_str()).map_err(|cause| error = Some(cause)).unwrap_or_default(),
        None => captures.get(1).map_or(&captures[0], |inner| inner.as_str()).into(),
    });
    error.map_or(Ok(expanded.into()), Err)
}

impl Command {
    pub fn get_program_source(&self) -> ProgramSource<'_> {
        let program = self.command.first().map_or("", String::as_str);
        let has_placeholder =
            |text: &str| expand_placeholders(text, |name| Err(ValidationError::from_message(name))).is_err();
        if program.contains('/') && !program.starts_with('/') {
            ProgramSource::Bundle
        } else if has_placeholder(program) || self.env.get("PATH").is_some_and(|path| has_placeholder(path)) {
            ProgramSource::Variable
        } else {
            ProgramSource::Node(program)
        }
    }
    pub fn build_invocation(
        &self,
        variant: Option<&CommandVariant>,
        scope: &[&Values],
    ) -> Result<Invocation, ValidationError> {
        let resolve_name = |name: &str| {
            scope.iter().find_map(|values| values.0.get(name)).map(ToString::to_string).ok_or_else(|| {
                let hint = suggest_name(name, scope.iter().flat_map(|values| values.0.keys()));
                ValidationError::from_message(format!(
                    "`{name}` is not a parameter or a problem key (write {{{{{name}}}}} to keep the braces); {hint}"
                ))
            })
        };
        let expand_arguments = |key: &str, templates: &[String]| {
            templates.iter().map(|template| expand_placeholders(template, resolve_name)).try_collect().at_path(key)
        };
        let expand_variable = |(name, text): (&String, &String)| {
            let is_settable = !name.is_empty() && !name.contains(['=', '\0']) && !name.ends_with("_VISIBLE_DEVICES");
            require(
                is_settable,
                "env",
                format!("the environment variable `{name}` is reserved or has an invalid name"),
            )?;
            Ok((name.clone(), expand_placeholders(text, resolve_name).at_path(format!("env.{name}"))?))
        };
        Ok(Invocation {
            wrapper: expand_arguments("wrapper", variant.map_or(&[], |variant| &variant.wrapper))?,
            arguments: expand_arguments("command", &self.command)?,
            env: self
                .env
                .iter()
                .chain(variant.into_iter().flat_map(|variant| &variant.env))
                .map(expand_variable)
                .try_collect()?,
            result: self.result.clone(),
        })
    }

    pub(crate) fn validate<'a>(
        &self,
        param_names: impl Iterator<Item = &'a String>,
        problem: &Problem,
    ) -> Result<(), ValidationError> {
        let hint = "write the program and each argument as a string, such as [\"python3\", \"run.py\"]";
        require(
            self.command.first().is_some_and(|program| !program.is_empty()),
            "command",
            format!("the program name is missing; {hint}"),
        )?;
        require(
            self.command.len() > 1 || !self.command[0].contains(' '),
            "command",
            format!("`{}` contains a space, but no shell splits it; {hint}", self.command[0]),
        )?;
        require(
            (1..=MAX_ROUNDS).contains(&self.rounds),
            "rounds",
            format!("the round count is {}; it must be from 1 to {MAX_ROUNDS}", self.rounds),
        )?;
        require(
            self.devices <= MAX_DEVICES,
            "devices",
            format!("the device count is {}; the limit is {MAX_DEVICES}", self.devices),
        )?;
        require(
            self.variant.len() <= MAX_VARIANTS,
            "variant",
            format!("the workload has {} variants; the limit is {MAX_VARIANTS}", self.variant.len()),
        )?;
        check_labels(&self.labels).at_path("labels")?;
        if let Some(path) = &self.result {
            let is_inside_directory = !path.starts_with('/') && !path.split('/').contains(&"..");
            require(
                is_inside_directory,
                "result",
                format!("`{path}` must be a relative path without `..` in the working directory"),
            )?;
        }
        let params: Values = param_names.map(|name| (name, Scalar::Int(0))).collect();
        let scope = [&params, problem];
        self.build_invocation(None, &scope)?;
        for (index, variant) in self.variant.iter().enumerate() {
            let format_key = |field: &str| format!("variant.{index}.{field}");
            for name in [&variant.label].into_iter().chain(&variant.revision).chain(&variant.mode) {
                check_name(name).at_path(format_key("label"))?;
            }
            let is_unique = self.variant[..index].iter().all(|other| other.label != variant.label);
            require(is_unique, format_key("label"), format!("two variants are labelled `{}`", variant.label))?;
            self.build_invocation(Some(variant), &scope).prefix_path(format_args!("variant.{index}"))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_placeholders_are_expanded_and_values_are_not_expanded_again() {
        let resolve_name =
            |name: &str| if name == "T" { Ok("{T} $0".into()) } else { Err(ValidationError::from_message(name)) };
        let expanded = expand_placeholders(r#"-t={T} ${T} {{T}} {"a": {}} {print $1}"#, resolve_name);
        assert_eq!(expanded.unwrap(), r#"-t={T} $0 ${T} {T} {"a": {}} {print $1}"#);
        assert_eq!(expand_placeholders("{TILE}", resolve_name).unwrap_err().message, "TILE");
        assert_eq!(expand_placeholders("${T-1} {{T * 2}} {T * 3}", resolve_name).unwrap_err().message, "T * 3");
    }
}

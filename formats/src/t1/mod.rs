//! Converts a T1 tuning problem, in the dialect of KTT or Kernel Tuner, to a workload file.
//!
//! Each key is removed from the document when it is converted. The remaining keys are reported in a warning, so no key
//! is silently ignored.

mod arguments;
#[cfg(test)]
mod tests;

use std::{fmt::Display, path::Path};

use benchfleet_shared::{text_file::read_text, validation::ValidationError};
use benchfleet_workload::{FileError, MAX_WORKLOAD_BYTES, WorkloadFile};
use itertools::Itertools;
use regex_lite::{Captures, Regex};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::json::deserialize_value;

const AXES: [&str; 3] = ["X", "Y", "Z"];
/// Kernel Tuner's limit on the number of threads in a block.
const MAX_BLOCK_THREADS: u32 = 1024;

struct Conversion {
    toml: String,
    /// Warnings about the parts of the document that could not be converted.
    warnings: Vec<String>,
}

/// A JSON object of the document, with its path.
struct JsonSection {
    path: String,
    entries: Map<String, Value>,
}

impl JsonSection {
    fn create_error(&self, key: &str, message: impl Display) -> ValidationError {
        ValidationError::new(format!("{}{key}", self.path), message)
    }

    fn take_optional<T: DeserializeOwned>(&mut self, key: &str) -> Result<Option<T>, ValidationError> {
        deserialize_value(&self.entries.shift_remove(key).unwrap_or_default())
            .map_err(|error| self.create_error(key, error))
    }

    fn take_required<T: DeserializeOwned>(&mut self, key: &str) -> Result<T, ValidationError> {
        self.take_optional(key)?.ok_or_else(|| self.create_error(key, "the key is missing"))
    }

    /// Removes `key` and returns its value as source text. The value is a number or a string with a Python expression.
    fn take_expression(&mut self, key: &str) -> Result<Option<String>, ValidationError> {
        Ok(self.take_optional::<Value>(key)?.as_ref().map(to_source_text))
    }

    fn take_section(&mut self, key: &str) -> Result<Self, ValidationError> {
        Ok(Self { path: format!("{}{key}.", self.path), entries: self.take_optional(key)?.unwrap_or_default() })
    }

    /// Removes `key` and returns the objects of its array. A single object is treated as an array of one element.
    fn take_sections(&mut self, key: &str) -> Result<Vec<Self>, ValidationError> {
        self.entries
            .entry(key)
            .and_modify(|value| *value = if value.is_object() { json!([value]) } else { value.take() });
        let objects = self.take_optional::<Vec<_>>(key)?.into_iter().flatten().enumerate();
        Ok(objects.map(|(index, entries)| Self { path: format!("{}{key}[{index}].", self.path), entries }).collect())
    }
}

fn to_source_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), |text| text.trim().into())
}

#[derive(Default)]
struct Converter {
    /// The top-level keys of the workload.
    keys: Map<String, Value>,
    params: Map<String, Value>,
    constraints: Vec<String>,
    warnings: Vec<String>,
    unused_keys: Vec<String>,
}

impl Converter {
    /// Records the remaining keys of `section` as unused, except `redundant_keys`, which only repeat other keys.
    fn record_unused_keys(&mut self, section: JsonSection, redundant_keys: &[&str]) {
        let is_significant = |(key, value): &(&String, &Value)| {
            !value.is_null() && **value != false && !redundant_keys.contains(&key.as_str())
        };
        let path = section.path.split(['[', ']']).step_by(2).join("");
        self.unused_keys.extend(section.entries.iter().filter(is_significant).map(|(key, _)| format!("{path}{key}")));
    }

    fn convert_space(&mut self, mut space: JsonSection) -> Result<(), ValidationError> {
        for mut parameter in space.take_sections("TuningParameters")? {
            let name: String = parameter.take_required("Name")?;
            if self.params.insert(name.clone(), parameter.take_required("Values")?).is_some() {
                return Err(parameter.create_error("Name", format!("two parameters are named `{name}`")));
            }
            self.record_unused_keys(parameter, &["Type"]);
        }
        for mut condition in space.take_sections("Conditions")? {
            self.constraints.push(condition.take_required("Expression")?);
            self.record_unused_keys(condition, &["Parameters"]);
        }
        self.record_unused_keys(space, &[]);
        Ok(())
    }

    fn convert_budget(&mut self, mut budget: JsonSection) -> Result<(), ValidationError> {
        let kind: String = budget.take_required("Type")?;
        let amount: f64 = budget.take_required("BudgetValue")?;
        match kind.as_str() {
            "ConfigurationCount" => {
                self.keys.insert("budget".into(), json!(amount as i64));
            }
            "TuningDuration" => {
                self.keys.insert("time_budget".into(), json!(format!("{amount}s")));
            }
            _ => {
                let message = format!("{kind} is not supported; set `budget` to a trial count");
                self.warnings.push(budget.create_error("Type", message).to_string());
            }
        }
        self.record_unused_keys(budget, &[]);
        Ok(())
    }

    fn convert_sizes(&mut self, kernel: &mut JsonSection, key: &str) -> Result<Vec<String>, ValidationError> {
        let mut section = kernel.take_section(key)?;
        let sizes = AXES
            .iter()
            .map(|axis| {
                Ok::<_, ValidationError>(
                    self.translate_expression(&section.take_expression(axis)?.unwrap_or("1".into())),
                )
            })
            .try_collect();
        self.record_unused_keys(section, &[]);
        sizes
    }

    /// Translates a Kernel Tuner size expression, in which `ProblemSize` can be indexed and `max(name)` or `min(name)`
    /// ranges over all values of a parameter.
    fn translate_expression(&self, text: &str) -> String {
        let pattern = Regex::new(r"ProblemSize\[\s*([012])\s*\]|\b(max|min)\(\s*(\w+)\s*\)")
            .expect("the regular expression is valid");
        let expand_match = |captures: &Captures| match (
            captures.get(1),
            captures.get(3).and_then(|name| self.params.get(name.as_str())),
        ) {
            (Some(axis), _) => format!("size_{}", char::from(b'x' + axis.as_str().as_bytes()[0] - b'0')),
            (None, Some(list)) => format!("{}({})", &captures[2], to_source_text(list)),
            (None, None) => captures[0].into(),
        };
        pattern.replace_all(text, expand_match).into()
    }

    /// Derives the grid by dividing `ProblemSize`, as Kernel Tuner does. `GlobalSize` is ignored.
    fn derive_grid(
        &mut self,
        kernel: &mut JsonSection,
        size: Value,
        block: &[String],
    ) -> Result<Vec<String>, ValidationError> {
        let sizes = size.as_array().cloned().unwrap_or(vec![size]);
        let mut problem = Map::new();
        let mut grid = Vec::new();
        for (index, axis) in AXES.iter().enumerate() {
            let divisors: Option<Vec<Value>> = kernel.take_optional(&format!("GridDiv{axis}"))?;
            let divisor = divisors.map_or(block[index].clone(), |divisors| {
                divisors.iter().map(|divisor| parenthesise_expression(&to_source_text(divisor))).join(" * ")
            });
            let name = format!("size_{}", axis.to_lowercase());
            let extent = match sizes.get(index) {
                Some(Value::String(text)) => text.clone(),
                Some(number) => {
                    problem.insert(name.clone(), number.clone());
                    name
                }
                None => "1".into(),
            };
            grid.push(if ["", "1"].contains(&divisor.as_str()) || extent == "1" {
                extent
            } else {
                format!("ceil_div({extent}, {divisor})")
            });
        }
        if kernel.entries.shift_remove("GlobalSize").is_some() {
            self.warnings.push(
                kernel
                    .create_error("GlobalSize", "the key is ignored, because ProblemSize and GridDiv define the grid")
                    .to_string(),
            );
        }
        self.keys.insert("problems".into(), json!([problem]));
        self.constraints.push(format!(
            "{} <= {MAX_BLOCK_THREADS}",
            block.iter().map(|size| parenthesise_expression(size)).join(" * ")
        ));
        Ok(grid)
    }

    fn convert_kernel(&mut self, mut kernel: JsonSection) -> Result<Value, ValidationError> {
        let language: String = kernel.take_required("Language")?;
        let backend = language.to_lowercase();
        if !["cuda", "hip", "opencl"].contains(&backend.as_str()) {
            return Err(
                kernel.create_error("Language", format!("{language} is not supported; use CUDA, HIP or OpenCL"))
            );
        }
        self.keys.insert("source".into(), json!({ &backend: kernel.take_required::<String>("KernelFile")? }));
        let options = kernel
            .take_optional::<Vec<String>>("CompilerOptions")?
            .into_iter()
            .flatten()
            .filter(|option| !option.trim().is_empty());
        let (include_options, options): (Vec<_>, Vec<_>) = options.partition(|option| option.starts_with("-I"));
        self.keys.insert("options".into(), json!(options));
        self.keys.insert("include_dirs".into(), include_options.iter().map(|option| option[2..].trim()).collect());

        let mut block = self.convert_sizes(&mut kernel, "LocalSize")?;
        let is_in_work_items =
            kernel.take_optional::<String>("GlobalSizeType")?.unwrap_or(language).eq_ignore_ascii_case("opencl");
        let mut grid = match kernel.take_optional("ProblemSize")? {
            Some(size) => self.derive_grid(&mut kernel, size, &block)?,
            None if !kernel.entries.contains_key("GlobalSize") => {
                return Err(kernel.create_error("GlobalSize", "the key is missing"));
            }
            None => {
                let count_blocks = |(global_size, block_size): (String, &String)| {
                    if is_in_work_items && block_size != "1" {
                        format!("ceil_div({global_size}, {block_size})")
                    } else {
                        global_size
                    }
                };
                self.convert_sizes(&mut kernel, "GlobalSize")?.into_iter().zip(&block).map(count_blocks).collect()
            }
        };
        while block.len() > 1 && block.last() == grid.last() && block[block.len() - 1] == "1" {
            block.pop();
            grid.pop();
        }
        let entry: String = kernel.take_required("KernelName")?;
        let mut launch = json!({"entry": entry, "args": self.convert_arguments(&mut kernel, backend == "opencl")?,
            "block": block, "grid": grid});
        match kernel.take_expression("SharedMemory")?.filter(|bytes| bytes != "0") {
            Some(_) if backend == "opencl" => self
                .warnings
                .push(kernel.create_error("SharedMemory", "the key is not supported for OpenCL").to_string()),
            Some(bytes) => launch["shared_memory"] = self.translate_expression(&bytes).into(),
            None => {}
        }
        self.record_unused_keys(kernel, &["BenchmarkName"]);
        Ok(launch)
    }
}

fn parenthesise_expression(text: &str) -> String {
    if text.chars().all(|c| c.is_alphanumeric() || c == '_') { text.into() } else { format!("({text})") }
}

/// Converts the text of a T1 file. Paths remain relative to that file.
fn convert_document(text: &str) -> Result<Conversion, ValidationError> {
    let entries = serde_json::from_str(text)
        .map_err(|error| ValidationError::from_message(format!("the T1 file is not a valid JSON object: {error}")))?;
    let mut document = JsonSection { path: String::new(), entries };
    let mut converter = Converter::default();
    if !document.entries.contains_key("KernelSpecification") {
        return Err(ValidationError::from_message("the file is not a T1 file: `KernelSpecification` is missing"));
    }
    let mut general = document.take_section("General")?;
    let name = general.take_optional::<String>("BenchmarkName")?;
    converter.keys.insert("name".into(), json!(name));
    converter.record_unused_keys(general, &["FormatVersion"]);
    converter.convert_space(document.take_section("ConfigurationSpace")?)?;
    for budget in document.take_sections("Budget")? {
        converter.convert_budget(budget)?;
    }
    let launch = converter.convert_kernel(document.take_section("KernelSpecification")?)?;
    converter.record_unused_keys(document, &["$schema"]);

    let Converter { mut keys, params, constraints, mut warnings, unused_keys: unused } = converter;
    keys["name"] = name.map_or(launch["entry"].clone(), Value::String);
    let args = keys.shift_remove("args");
    let remaining_keys = [
        ("constraints", json!(constraints)),
        ("params", params.into()),
        ("args", json!(args)),
        ("launch", json!([launch])),
    ];
    keys.extend(remaining_keys.map(|(key, value)| (key.into(), value)));
    keys.retain(|_, value| value.as_array().is_none_or(|list| !list.is_empty()));
    if !unused.is_empty() {
        warnings.push(format!("these keys have no workload equivalent: {}", unused.iter().unique().join(", ")));
    }
    let comments = warnings
        .iter()
        .map(|warning| format!("# Not converted: {}\n", warning.replace(char::is_control, " ")))
        .join("");
    let toml = toml::to_string(&keys).map_err(|error| {
        ValidationError::from_message(format!("the workload cannot be serialised as TOML: {error}"))
    })?;
    Ok(Conversion { toml: comments + &toml, warnings })
}

/// Returns the workload and its TOML text. Source files may be missing, because T1 files are often shared without them.
pub fn convert_file(path: &Path) -> Result<(WorkloadFile, String), FileError> {
    let text = read_text(path, MAX_WORKLOAD_BYTES).map_err(|error| FileError::new(path, error))?;
    let Conversion { toml, warnings } = convert_document(&text).map_err(|error| FileError::new(path, error))?;
    let file = WorkloadFile::parse(path, &toml, true)
        .map_err(|error| FileError::new(path, format!("the converted workload is invalid: {}", error.message())))?;
    Ok((WorkloadFile { warnings: [warnings, file.warnings].concat(), ..file }, toml))
}

/// Reads a workload file or a T1 file, for validation only.
pub fn read_workload_or_t1(path: &Path) -> Result<WorkloadFile, FileError> {
    let is_t1 = read_text(path, MAX_WORKLOAD_BYTES).is_ok_and(|text| WorkloadFile::is_json(&text));
    if is_t1 { convert_file(path).map(|(file, _)| file) } else { WorkloadFile::read(path) }
}

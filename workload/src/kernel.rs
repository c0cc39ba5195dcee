//! The keys of a kernel workload.

use std::collections::BTreeMap;

use benchfleet_shared::{device::Backend, values::Scalar};
use indexmap::IndexMap;
use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{
        IntoDeserializer, {self},
    },
};

use crate::{
    element::ElementType,
    expr::{Expr, Template},
    one_of::OneOf,
};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Kernel {
    pub source: KernelSource,
    #[serde(default)]
    pub options: CompilerOptions,
    #[serde(default)]
    pub include_dirs: Vec<String>,
    pub defines: Option<IndexMap<String, Expr>>,
    #[serde(default)]
    pub args: BTreeMap<String, Arg>,
    pub launch: Vec<Launch>,
    #[serde(default)]
    pub reference: Vec<Launch>,
    #[serde(default)]
    pub cache: CacheState,
    #[serde(default = "return_true")]
    pub check: bool,
    #[serde(default)]
    pub tolerance: Tolerance,
}

fn return_true() -> bool {
    true
}

impl Kernel {
    /// Returns every source with the key that names it.
    pub fn iter_sources(&self) -> impl Iterator<Item = (String, &KernelSource)> {
        let launch_sources =
            self.iter_launches().filter_map(|(key, launch)| Some((format!("{key}.source"), launch.source.as_ref()?)));
        [("source".into(), &self.source)].into_iter().chain(launch_sources)
    }

    /// Returns the entries of `launch` and `reference` with their keys.
    pub fn iter_launches(&self) -> impl Iterator<Item = (String, &Launch)> {
        let sections = [("launch", &self.launch), ("reference", &self.reference)].into_iter();
        sections.flat_map(|(section, launches)| {
            launches.iter().enumerate().map(move |(index, launch)| (format!("{section}.{index}"), launch))
        })
    }

    pub fn list_backends(&self) -> Vec<Backend> {
        let has_all_sources =
            |backend: &Backend| self.iter_sources().all(|(_, source)| source.get_path(*backend).is_some());
        Backend::KERNEL_BACKENDS.iter().copied().filter(has_all_sources).collect()
    }

    pub fn is_source_shared_with_reference(&self) -> bool {
        self.reference.iter().any(|launch| launch.source.is_none())
    }

    pub fn has_random_fill(&self) -> bool {
        self.args.values().any(|arg| matches!(arg.fill, Some(Fill::Random)))
    }

    pub fn iter_outputs(&self) -> impl Iterator<Item = (&String, &Arg)> {
        self.args.iter().filter(|(_, arg)| arg.output)
    }

    /// Returns the tolerance of `arg`, falling back to the workload's. Integers are compared exactly unless `arg` sets
    /// a tolerance.
    pub fn resolve_tolerance(&self, arg: &Arg) -> Tolerance {
        let workload_tolerance =
            if arg.element.get_integer_range().is_some() { Tolerance::default() } else { self.tolerance };
        Tolerance {
            relative: arg
                .tolerance
                .relative
                .or(workload_tolerance.relative)
                .or(Some(arg.element.get_default_tolerance())),
            absolute: arg.tolerance.absolute.or(workload_tolerance.absolute),
        }
    }
}

/// Either one file, whose extension determines its backends, or one file per backend.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct KernelSource(OneOf<String, BTreeMap<Backend, String>>);

impl KernelSource {
    pub fn get_path(&self, backend: Backend) -> Option<&str> {
        match &self.0 {
            OneOf::Single(path) => {
                let extensions: &[&str] = if backend == Backend::OpenCl { &[".cl"] } else { &[".hip", ".cu"] };
                extensions.iter().any(|extension| path.ends_with(extension)).then_some(path)
            }
            OneOf::Compound(paths) => paths.get(&backend).map(String::as_str),
        }
    }

    pub fn iter_paths(&self) -> impl Iterator<Item = &str> {
        Backend::KERNEL_BACKENDS.iter().filter_map(|backend| self.get_path(*backend))
    }
}

/// Compiler options, for all backends or for each.
#[derive(Debug, Clone, Default, Serialize)]
pub struct CompilerOptions(BTreeMap<Backend, Vec<String>>);

impl CompilerOptions {
    pub fn iter_for_backend(&self, backend: Backend) -> impl Iterator<Item = &str> {
        self.0.get(&backend).into_iter().flatten().flat_map(|option| option.split_whitespace())
    }
}

impl<'de> Deserialize<'de> for CompilerOptions {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        type OptionList = OneOf<String, Vec<String>>;
        let into_list = |options: OptionList| match options {
            OneOf::Single(line) => vec![line],
            OneOf::Compound(list) => list,
        };
        let value = serde_json::Value::deserialize(deserializer)?;
        let options = if value.is_object() {
            BTreeMap::deserialize(value).map(|by_backend| {
                by_backend.into_iter().map(|(backend, options)| (backend, into_list(options))).collect()
            })
        } else {
            OptionList::deserialize(value).map(|options| {
                Backend::KERNEL_BACKENDS.iter().map(|&backend| (backend, into_list(options.clone()))).collect()
            })
        };
        options.map(Self).map_err(de::Error::custom)
    }
}

/// The state of the device's cache at the start of a sample.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CacheState {
    #[default]
    Cold,
    Warm,
}

/// An output is correct if it is within `absolute + relative * |expected|` of the expected value.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as { relative = 1e-3, absolute = 1e-6 }")]
pub struct Tolerance {
    pub relative: Option<f64>,
    pub absolute: Option<f64>,
}

/// A kernel argument: a buffer if it has a `len`, or a scalar if it has a `value`.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as { type = \"f32\", len = \"n\" }")]
pub struct Arg {
    #[serde(rename = "type")]
    pub element: ElementType,
    pub value: Option<Expr>,
    pub len: Option<Expr>,
    pub fill: Option<Fill>,
    /// The half-open range `[low, high)` of a random fill.
    pub range: Option<[Expr; 2]>,
    pub seed: Option<u32>,
    #[serde(default)]
    pub output: bool,
    #[serde(default)]
    pub tolerance: Tolerance,
    /// On HIP and CUDA, a `__constant__` or `__device__` array that the buffer is copied to.
    pub symbol: Option<String>,
    /// Descriptors may modify this input, although the reference does not.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub mutable: bool,
    /// The reference may leave most of this output unwritten, unchanged or NaN.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub partial: bool,
}

/// The variable that holds the element index in a fill expression.
pub const INDEX_VARIABLE: &str = "i";

#[derive(Debug, Clone)]
pub enum Fill {
    Random,
    Computed(Expr),
    File(RawFile),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RawFile {
    pub file: Template,
}

impl Serialize for Fill {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Random => "random".serialize(serializer),
            Self::Computed(expr) => expr.serialize(serializer),
            Self::File(file) => file.serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Fill {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match OneOf::deserialize(deserializer)? {
            OneOf::Single(Scalar::Text(text)) if text == "random" => Ok(Self::Random),
            OneOf::Single(scalar) => Expr::deserialize(scalar.to_string().into_deserializer()).map(Self::Computed),
            OneOf::Compound(file) => Ok(Self::File(file)),
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Launch {
    pub source: Option<KernelSource>,
    pub entry: Template,
    #[serde(default)]
    pub args: Vec<String>,
    pub block: Vec<Expr>,
    /// The grid size, in blocks on every backend.
    pub grid: Vec<Expr>,
    /// The bytes of dynamic shared memory. An OpenCL kernel receives them as an extra `__local` pointer argument.
    pub shared_memory: Option<Expr>,
    pub when: Option<Expr>,
    #[serde(default = "return_true")]
    pub timed: bool,
}

impl Launch {
    /// Returns the launch's expressions, each with its key within the launch.
    pub fn iter_expressions(&self) -> impl Iterator<Item = (&'static str, &Expr)> {
        (self.entry.iter_expressions().map(|expr| ("entry", expr)))
            .chain(self.block.iter().map(|expr| ("block", expr)))
            .chain(self.grid.iter().map(|expr| ("grid", expr)))
            .chain(self.shared_memory.iter().map(|expr| ("shared_memory", expr)))
            .chain(self.when.iter().map(|expr| ("when", expr)))
    }
}

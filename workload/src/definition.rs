//! A workload: the contents of one TOML file and the files that it references.

use std::{borrow::Cow, collections::BTreeMap, time::Duration};

use benchfleet_shared::{
    device::{Backend, DeviceProperties, DeviceTarget},
    measurement::Nanos,
    validation::ValidationError,
    values::{Descriptor, Problem, Scalar, Values},
};
use indexmap::IndexMap;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::{
    Bundle,
    command::{Command, ProgramSource},
    expr::{Expr, Scope},
    kernel::Kernel,
    probe::Probe,
    space::{ParamList, SpaceDefinition},
};

pub const DEFAULT_BUDGET: u32 = 200;
/// The variable that holds the measured time in a metric expression.
pub(crate) const TIME_VARIABLE: &str = "time_ns";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Workload {
    pub name: String,
    pub problems: Vec<Problem>,
    pub params: IndexMap<String, ParamList>,
    pub constraints: Vec<Expr>,
    pub budget: Option<u32>,
    /// The device time that one search may spend on trials.
    pub time_budget: Option<Duration>,
    /// The timeout of one execution.
    pub timeout: Duration,
    pub flops: Option<Expr>,
    /// The number of bytes that one execution reads from and writes to memory.
    pub bytes: Option<Expr>,
    pub metrics: BTreeMap<String, Expr>,
    pub kind: WorkloadKind,
    pub bundle: Bundle,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WorkloadKind {
    Kernel(Box<Kernel>),
    Probe(Probe),
    Command(Box<Command>),
}

/// The properties of a [`WorkloadKind`] that the coordinator and the command line depend on. Code that treats kinds
/// differently reads these or matches on the kind exhaustively, so that a new kind is a compile error wherever it is
/// not handled.
#[derive(Debug, Clone, Copy)]
pub struct KindProperties {
    /// Whether a search ends in a final and a pick. If not, it measures each device again.
    pub makes_pick: bool,
    /// Whether the workload runs a user's program, which requires an agent with `--allow-commands`.
    pub runs_commands: bool,
    /// Whether a failure can depend on software on the node, which the version hash does not cover.
    pub depends_on_node: bool,
    /// Whether the stack includes the hash of a program on the node, which a search must obtain first.
    pub has_executable_in_stack: bool,
    /// Whether the version and the stack cover everything that an earlier result depends on.
    pub reuses_results: bool,
    /// Whether a host can prepare trials while its GPU measures others, without affecting the times.
    pub can_pipeline: bool,
    /// The number of devices that one job leases.
    pub device_count: u32,
    pub variant_count: usize,
}

impl WorkloadKind {
    pub fn get_properties(&self) -> KindProperties {
        let kernel = KindProperties {
            makes_pick: true,
            runs_commands: false,
            depends_on_node: false,
            has_executable_in_stack: false,
            reuses_results: true,
            can_pipeline: true,
            device_count: 1,
            variant_count: 0,
        };
        match self {
            Self::Kernel(_) => kernel,
            Self::Probe(_) => {
                KindProperties { makes_pick: false, reuses_results: false, can_pipeline: false, ..kernel }
            }
            Self::Command(command) => KindProperties {
                makes_pick: true,
                runs_commands: true,
                depends_on_node: true,
                has_executable_in_stack: matches!(command.get_program_source(), ProgramSource::Node(_)),
                reuses_results: command.get_program_source() != ProgramSource::Variable,
                can_pipeline: false,
                device_count: command.devices.max(1),
                variant_count: command.variant.len(),
            },
        }
    }
}

impl JsonSchema for Workload {
    fn schema_name() -> Cow<'static, str> {
        "Workload".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let description = "A workload file as `benchfleet run` and `publish` read and send it. Its fields may change.";
        json_schema!({"type": "object", "required": ["name", "kind"], "description": description})
    }
}

impl Workload {
    /// Returns the kernel whose source benchfleet compiles and launches itself, if the workload has one.
    pub fn as_kernel(&self) -> Option<&Kernel> {
        match &self.kind {
            WorkloadKind::Kernel(kernel) => Some(kernel),
            WorkloadKind::Probe(_) | WorkloadKind::Command(_) => None,
        }
    }

    /// Returns the backends that the workload supports, in order of preference.
    pub fn list_backends(&self) -> Vec<Backend> {
        match &self.kind {
            WorkloadKind::Kernel(kernel) => kernel.list_backends(),
            WorkloadKind::Command(command) if command.devices == 0 => vec![Backend::Host],
            WorkloadKind::Command(_) | WorkloadKind::Probe(_) => Backend::KERNEL_BACKENDS.into(),
        }
    }

    /// Returns the target of the most preferred supported backend in `backends`, if there is one.
    pub fn select_target<'a>(&self, backends: &'a BTreeMap<Backend, DeviceTarget>) -> Option<&'a DeviceTarget> {
        self.list_backends().iter().find_map(|backend| backends.get(backend))
    }

    pub fn build_space_definition(
        &self,
        problem: &Problem,
        device_properties: &DeviceProperties,
    ) -> Result<SpaceDefinition, ValidationError> {
        SpaceDefinition::new(&self.params, &self.constraints, &[problem, &device_properties.to_values()])
    }

    /// Returns the problem values and device properties that the space depends on. Problems and devices with equal
    /// inputs share one space.
    pub fn get_space_inputs(&self, problem: &Problem, device_properties: &DeviceProperties) -> Values {
        let list_names = self.params.values().flat_map(ParamList::list_names);
        let used_names: Vec<_> = list_names.chain(self.constraints.iter().flat_map(Expr::list_names)).collect();
        problem
            .0
            .clone()
            .into_iter()
            .chain(device_properties.to_values().0)
            .filter(|(name, _)| used_names.contains(&name.as_str()))
            .collect()
    }

    /// Computes `gflops`, `gb_per_s` and the workload's own metrics. A metric that fails to evaluate is omitted.
    pub fn compute_metrics(
        &self,
        params: &Descriptor,
        problem: &Problem,
        device_properties: &DeviceProperties,
        time: Nanos,
    ) -> BTreeMap<String, f64> {
        let scope: Scope = &[
            params,
            problem,
            &device_properties.to_values(),
            &Values::from_iter([(TIME_VARIABLE, Scalar::Int(time.0))]),
        ];
        let evaluate = |expr: &Expr| expr.eval_and_convert(scope, |value| value.to_float()).ok();
        let rates = [("gflops", &self.flops), ("gb_per_s", &self.bytes)];
        let rates = rates
            .into_iter()
            .filter_map(|(name, amount)| Some((name.into(), evaluate(amount.as_ref()?)? / time.as_f64())));
        rates.chain(self.metrics.iter().filter_map(|(name, expr)| Some((name.clone(), evaluate(expr)?)))).collect()
    }

    /// Returns whether the descriptor `params` is in the space of `problem`.
    pub fn contains_descriptor(
        &self,
        params: &Descriptor,
        problem: &Problem,
        device_properties: &DeviceProperties,
    ) -> bool {
        self.build_space_definition(problem, device_properties)
            .is_ok_and(|definition| definition.find_point(params).is_some())
    }
}

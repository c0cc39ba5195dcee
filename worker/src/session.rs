//! The state for one problem on one device. It compiles descriptors and runs them.

use std::{
    collections::{HashMap, VecDeque},
    rc::Rc,
    time::Instant,
};

use benchfleet_shared::{
    measurement::{BenchTime, Nanos, Status},
    validation::ValidationError,
    values::{Descriptor, Values},
};
use benchfleet_worker_protocol::{InputSet, Phase, ProblemContext, Subject, WorkerError};
use benchfleet_workload::{
    expr::Scope,
    kernel::Kernel,
    plan::{CallArgument, CompilationUnit, KernelCall, LaunchPlan},
    space::Space,
};
use itertools::Itertools;
use rand::{SeedableRng, rngs::SmallRng};

use super::{buffers::BufferSet, channel::AgentChannel, elements::encode_element, telemetry::Sensors};
use crate::{
    backend::{ArgumentValue, KernelLaunch, Verification, build_main_source},
    buffers::Modifications,
    device_context::DeviceContext,
};

const MAX_CACHED_PROGRAMS: usize = 256;
/// The maximum number of descriptors to sample when searching for definitions with which the reference compiles.
const MAX_REFERENCE_ATTEMPTS: usize = 20;

/// A descriptor that is compiled and ready to launch.
pub struct CompiledTrial<D: Verification> {
    pub plan: LaunchPlan,
    programs: Vec<Rc<D::Program>>,
}

pub struct ProblemSession<'a, D: Verification> {
    pub device: &'a D,
    pub channel: &'a AgentChannel,
    pub sensors: &'a Sensors,
    pub kernel: Rc<Kernel>,
    pub buffers: BufferSet<'a, D>,
    /// The time at which the device last finished enough work to raise its clock frequencies.
    pub last_busy_at: Option<Instant>,
    problem_context: ProblemContext,
    device_values: Values,
    programs: HashMap<CompilationUnit, Rc<D::Program>>,
    /// The compilation units in `programs`, least recently used first.
    unit_order: VecDeque<CompilationUnit>,
    /// Whether the reference compiles only with a descriptor's definitions.
    reference_needs_definitions: bool,
}

impl<'a, D: Verification> ProblemSession<'a, D> {
    /// Returns `None` unless the workload is a kernel. Reuses the compiled programs of `previous_session` if it has the
    /// same workload version.
    pub fn new(
        &DeviceContext { device, channel, sensors }: &DeviceContext<'a, D>,
        problem_context: ProblemContext,
        previous_session: Option<Self>,
    ) -> Option<Self> {
        // Dropping the previous session frees its buffers.
        let (programs, unit_order) = previous_session
            .filter(|previous| previous.problem_context.workload_directory == problem_context.workload_directory)
            .map_or_default(|previous| (previous.programs, previous.unit_order));
        Some(Self {
            device,
            channel,
            sensors,
            kernel: Rc::new(problem_context.workload.as_kernel()?.clone()),
            buffers: BufferSet::new(device),
            device_values: problem_context.device_properties.to_values(),
            programs,
            unit_order,
            problem_context,
            last_busy_at: None,
            reference_needs_definitions: false,
        })
    }

    pub fn reference_needs_definitions(&self) -> bool {
        self.reference_needs_definitions
    }

    /// Regenerates the random fills for `input_set`. Returns the selected set, which is the primary one if the
    /// workload has no random fill.
    pub fn select_input_set(&mut self, input_set: InputSet) -> Result<InputSet, WorkerError> {
        let input_set = if self.kernel.has_random_fill() { input_set } else { InputSet::Primary };
        let problem_scope: Scope = &[&self.problem_context.problem, &self.device_values];
        self.buffers.select_input_set(&self.kernel, input_set, problem_scope)?;
        Ok(input_set)
    }

    pub fn warm_jit_cache(&mut self, params: &Descriptor) -> Result<(), WorkerError> {
        let trial = self.build_trial(params, Subject::Descriptor(0))?;
        self.run_trial(&trial, Subject::Descriptor(0)).map(drop)
    }

    pub fn build_trial(&mut self, params: &Descriptor, subject: Subject) -> Result<CompiledTrial<D>, WorkerError> {
        let plan =
            self.kernel.plan_launches(params, &self.problem_context.problem, &self.problem_context.device_properties);
        self.compile_plan(plan, subject)
    }

    /// Compiles the reference. A reference in the workload's source may need the definitions that the other kernels
    /// use. Every worker then uses the definitions of the same descriptor, so that all have the same expected outputs.
    pub fn build_reference(&mut self, fallback_params: &Descriptor) -> Result<CompiledTrial<D>, WorkerError> {
        let is_compile_error = |trial: &Result<CompiledTrial<D>, WorkerError>| {
            trial
                .as_ref()
                .is_err_and(|error| error.get_trial_status() == Some(Status::CompileError) && !error.requires_restart)
        };
        let default_build = self.build_reference_with_params(&Descriptor::default());
        if !is_compile_error(&default_build) || !self.kernel.is_source_shared_with_reference() {
            return default_build;
        }
        self.reference_needs_definitions = true;
        let ProblemContext { workload, problem, device_properties, .. } = &self.problem_context;
        let space = workload
            .build_space_definition(problem, device_properties)
            .and_then(Space::new)
            .map_err(WorkerError::from_workload)?;
        let mut rng = SmallRng::seed_from_u64(0);
        let candidate_points =
            std::iter::from_fn(|| space.sample_point(&mut rng)).take(MAX_REFERENCE_ATTEMPTS).unique();
        let trial = candidate_points
            .map(|point| self.build_reference_with_params(&space.definition.get_descriptor(&point)))
            .find(|trial| !is_compile_error(trial));
        trial.unwrap_or_else(|| self.build_reference_with_params(fallback_params))
    }

    pub fn build_reference_with_params(&mut self, params: &Descriptor) -> Result<CompiledTrial<D>, WorkerError> {
        let plan =
            self.kernel.plan_reference(params, &self.problem_context.problem, &self.problem_context.device_properties);
        self.compile_plan(plan, Subject::Reference)
    }

    fn compile_plan(
        &mut self,
        plan: Result<LaunchPlan, ValidationError>,
        subject: Subject,
    ) -> Result<CompiledTrial<D>, WorkerError> {
        self.channel.report_step(subject, Phase::Prepare);
        let plan = plan.map_err(|error| WorkerError::from_failure(Status::LaunchError, error))?;
        // Allocate first, because compiling takes far longer than detecting that a problem does not fit.
        self.allocate_buffers(&plan)?;
        let mut programs = Vec::new();
        for unit in &plan.units {
            if !self.programs.contains_key(unit) {
                self.channel.report_step(subject, Phase::Compile);
                let program = self
                    .device
                    .compile_program(&build_main_source(unit, &self.problem_context.workload_directory), unit)?;
                self.programs.insert(unit.clone(), Rc::new(program));
            }
            programs.push(self.programs[unit].clone());
            self.unit_order.retain(|cached_unit| cached_unit != unit);
            self.unit_order.push_back(unit.clone());
        }
        // A final's programs are the most recently used, so the instance that is timed is the one that was verified.
        for unit in self.unit_order.drain(..self.unit_order.len().saturating_sub(MAX_CACHED_PROGRAMS)) {
            self.programs.remove(&unit);
        }
        Ok(CompiledTrial { plan, programs })
    }

    pub fn allocate_buffers(&mut self, plan: &LaunchPlan) -> Result<(), WorkerError> {
        self.buffers.allocate_buffers(&self.kernel, plan, &[&self.problem_context.problem, &self.device_values])
    }

    pub fn build_launch<'s>(&'s self, trial: &'s CompiledTrial<D>, call: &'s KernelCall) -> KernelLaunch<'s, D> {
        let to_argument_value = |argument: &CallArgument| match argument {
            CallArgument::Buffer(name) => ArgumentValue::Buffer(self.buffers.get_memory(name)),
            CallArgument::Scalar(element, scalar) => {
                let mut bytes = Vec::new();
                encode_element(*element, scalar, &mut bytes);
                ArgumentValue::Scalar(bytes)
            }
        };
        KernelLaunch {
            program: &trial.programs[call.unit_index],
            call,
            args: call.args.iter().map(to_argument_value).collect(),
        }
    }

    /// Resets the buffers and their guard zones, and runs every launch once.
    pub fn run_trial(&mut self, trial: &CompiledTrial<D>, subject: Subject) -> Result<BenchTime, WorkerError> {
        self.reset_state(trial, subject)?;
        self.run_launches(trial, subject)
    }

    /// Runs the reference with poison in place of the outputs' fills, which shows the elements that it writes.
    pub fn run_on_poisoned_outputs(&mut self, reference: &CompiledTrial<D>) -> Result<(), WorkerError> {
        self.reset_state(reference, Subject::Reference)?;
        for (name, _) in self.kernel.iter_outputs() {
            self.buffers.poison_buffer(name)?;
        }
        self.run_launches(reference, Subject::Reference)?;
        self.inspect_buffers(reference, Subject::Reference).map(drop)
    }

    fn reset_state(&mut self, trial: &CompiledTrial<D>, subject: Subject) -> Result<(), WorkerError> {
        self.channel.report_step(subject, Phase::Prepare);
        self.buffers.invalidate_uninspected_buffers()?;
        self.restore_state(trial)
    }

    /// Restores the initial contents of the buffers and symbols of `trial`, so that every execution does the same work.
    pub fn restore_state(&mut self, trial: &CompiledTrial<D>) -> Result<(), WorkerError> {
        self.allocate_buffers(&trial.plan)?;
        self.buffers.restore_buffers(&trial.plan)?;
        for (name, arg) in &self.kernel.args {
            let Some(symbol) = &arg.symbol else { continue };
            let programs = trial.programs.iter().map(Rc::as_ref).collect_vec();
            let byte_count = if arg.fill.is_some() { self.buffers.get_view(name).byte_count } else { 0 };
            let has_symbol = self.device.write_symbol(&programs, symbol, self.buffers.get_memory(name), byte_count)?;
            let is_launch_argument =
                trial.plan.calls.iter().flat_map(|call| &call.args).contains(&CallArgument::Buffer(name.clone()));
            if !has_symbol && !is_launch_argument {
                return Err(WorkerError::from_failure(
                    Status::LaunchError,
                    format!("the source has no symbol `{symbol}`, and no launch takes `{name}`"),
                ));
            }
        }
        Ok(())
    }

    fn run_launches(&self, trial: &CompiledTrial<D>, subject: Subject) -> Result<BenchTime, WorkerError> {
        let mut kernel_ns = vec![Nanos(0); trial.plan.launch_count];
        for call in &trial.plan.calls {
            let time = self
                .device
                .run_launch(&self.build_launch(trial, call), &|phase| self.channel.report_step(subject, phase))?;
            kernel_ns[call.index] = if call.timed { time } else { Nanos(0) };
        }
        Ok(BenchTime { total_ns: Nanos(kernel_ns.iter().map(|time| time.0).sum()), kernel_ns })
    }

    pub fn inspect_buffers(
        &mut self,
        trial: &CompiledTrial<D>,
        subject: Subject,
    ) -> Result<Modifications, WorkerError> {
        self.channel.report_step(subject, Phase::Inspect);
        self.buffers.inspect_buffers(&self.kernel, &trial.plan)
    }

    pub fn check_timeout(&self, time: Nanos) -> Result<(), WorkerError> {
        let timeout = self.problem_context.workload.timeout;
        if time.as_f64() <= timeout.as_nanos() as f64 {
            return Ok(());
        }
        Err(WorkerError::from_failure(Status::Timeout, format!("the execution took {time}; `timeout` is {timeout:?}")))
    }
}

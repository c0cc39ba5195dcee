//! Validates a workload without a device. Both the command line and the coordinator run this validation.

use std::iter;

use benchfleet_shared::{
    device::{Backend, DeviceProperties},
    suggest::suggest_name,
    validation::{ErrorPath, ValidationError, check_name, require},
    values::{Descriptor, Problem, Values},
};
use itertools::Itertools;
use rand::{SeedableRng, rngs::SmallRng};

use crate::{
    definition::{TIME_VARIABLE, Workload, WorkloadKind},
    expr::{
        Expr, Value, create_unknown_name_error, {self},
    },
    kernel::{Arg, Fill, INDEX_VARIABLE, Kernel, Launch, Tolerance},
    space::{Space, SpaceSize},
};

pub const MAX_BUDGET: u32 = 1_000_000;
const MAX_PARAMS: usize = 200;
const MAX_PROBLEMS: usize = 10_000;

fn check_identifier(key: String, name: &str) -> Result<(), ValidationError> {
    let is_valid = name.starts_with(|character: char| !character.is_ascii_digit())
        && name.chars().all(|character| character.is_ascii_alphanumeric() || character == '_');
    require(
        is_valid,
        key,
        format!("`{name}` is not a valid identifier; use letters, digits and `_`, and do not start with a digit"),
    )
}

/// The summary of a workload's space that `benchfleet check` prints.
pub struct SpaceSummary {
    /// The size of the first problem's space.
    pub size: SpaceSize,
    /// The device that was assumed, if the space depends on one.
    pub assumed_device: Option<DeviceProperties>,
}

impl Workload {
    /// Runs the checks that do not enumerate the space. Other methods assume that these checks have passed.
    pub fn validate(&self) -> Result<(), ValidationError> {
        check_name(&self.name).at_path("name")?;
        require(
            self.time_budget.is_none_or(|time| !time.is_zero()),
            "time_budget",
            "the duration must be greater than zero",
        )?;
        if let Some(budget) = self.budget {
            require(
                (1..=MAX_BUDGET).contains(&budget),
                "budget",
                format!("the budget is {budget}; it must be from 1 to {MAX_BUDGET}"),
            )?;
        }
        require(
            (1..=86_400_000).contains(&self.timeout.as_millis()),
            "timeout",
            format!("the duration is {:?}; it must be from 1ms to 24h", self.timeout),
        )?;
        require(
            self.params.len() <= MAX_PARAMS,
            "params",
            format!("the workload has {} parameters; the limit is {MAX_PARAMS}", self.params.len()),
        )?;
        for name in self.params.keys() {
            check_identifier(format!("params.{name}"), name)?;
        }
        self.validate_problems()?;
        self.bundle.validate()?;
        if let Some(flops) = &self.flops {
            self.check_names("flops".into(), flops, None)?;
        }
        if let Some(bytes) = &self.bytes {
            self.check_names("bytes".into(), bytes, None)?;
        }
        for (name, metric) in &self.metrics {
            let is_built_in = ["gflops", "gb_per_s"].contains(&name.as_str());
            require(
                !is_built_in,
                format!("metrics.{name}"),
                format!("`{name}` is a built-in metric; set `flops` or `bytes` instead"),
            )?;
            check_identifier(format!("metrics.{name}"), name)?;
            self.check_names(format!("metrics.{name}"), metric, None)?;
        }
        match &self.kind {
            WorkloadKind::Kernel(kernel) => self.validate_kernel(kernel),
            WorkloadKind::Command(command) => command.validate(self.params.keys(), &self.problems[0]),
            WorkloadKind::Probe(probe) => {
                require(self.params.is_empty(), "params", "a probe workload cannot have parameters")?;
                let are_cases_known = self.problems.iter().all(|problem| probe.find_case(problem).is_some());
                let cases = probe.list_problems().iter().flat_map(|problem| problem.0.values()).join(", ");
                require(
                    are_cases_known,
                    "problems",
                    format!(
                        "a problem is not a case of this probe; omit `problems`, or list \
                         {{ case = \"...\" }} with any of {cases}"
                    ),
                )
            }
        }
    }

    fn validate_problems(&self) -> Result<(), ValidationError> {
        let problem_count = self.problems.len();
        require(
            (1..=MAX_PROBLEMS).contains(&problem_count),
            "problems",
            format!("the workload has {problem_count} problems; it must have from 1 to {MAX_PROBLEMS}"),
        )?;
        let format_names = |problem: &Problem| problem.0.keys().sorted().join(", ");
        for (index, problem) in self.problems.iter().enumerate() {
            let key = format!("problems.{index}");
            let names = format_names(problem);
            let first_names = format_names(&self.problems[0]);
            require(
                names == first_names,
                &key,
                format!("the problem has the keys [{names}], but the first problem has the keys [{first_names}]"),
            )?;
            for (name, value) in &problem.0 {
                check_identifier(key.clone(), name)?;
                Value::from(value).to_source_text().at_path(&key)?;
                require(
                    !self.params.contains_key(name),
                    &key,
                    format!("`{name}` is both a problem key and a parameter; rename one of them"),
                )?;
            }
        }
        Ok(())
    }

    /// Checks that every name in `expr` is defined. If `no_params_reason` is set, `expr` must not use parameters, and
    /// the error includes that reason.
    fn check_names(&self, key: String, expr: &Expr, no_params_reason: Option<&str>) -> Result<(), ValidationError> {
        let device_values = DeviceProperties::get_defaults(Backend::Hip).to_values();
        let index_name = key.ends_with(".fill").then_some(INDEX_VARIABLE);
        let known_names = self.params.keys().chain(self.problems[0].0.keys()).chain(device_values.0.keys());
        let known_names = known_names
            .map(String::as_str)
            .chain(index_name)
            .chain(key.starts_with("metrics.").then_some(TIME_VARIABLE))
            .collect_vec();
        for name in expr.list_names() {
            if !known_names.contains(&name) {
                let fill_keyword = index_name.map(|_| "random");
                return Err(create_unknown_name_error(name, known_names.iter().copied().chain(fill_keyword)))
                    .at_path(key);
            } else if let Some(reason) = no_params_reason.filter(|_| self.params.contains_key(name)) {
                return Err(ValidationError::new(
                    key,
                    format!("the expression uses the parameter `{name}`, but {reason}"),
                ));
            }
        }
        Ok(())
    }

    fn validate_kernel(&self, kernel: &Kernel) -> Result<(), ValidationError> {
        for (key, source) in kernel.iter_sources() {
            let hint =
                "the source must be a .cl, .hip or .cu file, or a table { hip = \"\", cuda = \"\", opencl = \"\" }";
            require(source.iter_paths().next().is_some(), &key, hint)?;
            for path in source.iter_paths() {
                self.bundle.check_contains_file(path).at_path(&key)?;
            }
        }
        require(
            !kernel.list_backends().is_empty(),
            "source",
            "no backend has a source for every launch and reference",
        )?;
        for directory in &kernel.include_dirs {
            self.bundle.resolve_path(directory).at_path("include_dirs")?;
        }
        for option in kernel.list_backends().into_iter().flat_map(|backend| kernel.options.iter_for_backend(backend)) {
            let reads_files =
                ["-I", "-include", "-isystem", "-iquote", "-idirafter", "-imacros", "--include", "--pre-include", "@"]
                    .iter()
                    .any(|prefix| option.starts_with(prefix));
            require(
                !reads_files,
                "options",
                format!("`{option}` refers to files that are not sent to the nodes; use `include_dirs`"),
            )?;
        }
        for (name, expr) in kernel.defines.iter().flatten() {
            check_identifier(format!("defines.{name}"), name)?;
            self.check_names(format!("defines.{name}"), expr, None)?;
        }
        check_tolerance("tolerance", kernel.tolerance)?;
        for (key, launch) in kernel.iter_launches() {
            self.validate_launch(kernel, &key, launch)?;
        }
        for (name, arg) in &kernel.args {
            self.validate_arg(kernel, name, arg)?;
        }
        let timed_range_count = kernel.launch.iter().map(|launch| launch.timed).dedup().filter(|timed| *timed).count();
        require(timed_range_count > 0, "launch", "at least one [[launch]] must be timed")?;
        require(
            timed_range_count == 1,
            "launch",
            "a launch with `timed = false` must come before or after the timed ones",
        )?;
        let is_verifiable = !kernel.check || kernel.iter_outputs().next().is_some();
        require(
            is_verifiable,
            "args",
            "no argument is an output; set `output = true` on the results, or set `check = false`",
        )
    }

    fn validate_launch(&self, kernel: &Kernel, key: &str, launch: &Launch) -> Result<(), ValidationError> {
        for (field, sizes) in [("block", &launch.block), ("grid", &launch.grid)] {
            require(
                (1..=3).contains(&sizes.len()),
                format!("{key}.{field}"),
                format!("the list has {} dimensions; it must have from 1 to 3", sizes.len()),
            )?;
        }
        if let Some(name) = launch.args.iter().find(|name| !kernel.args.contains_key(*name)) {
            let message = format!("`{name}` is not in [args]; {}", suggest_name(name, kernel.args.keys()));
            return Err(ValidationError::new(format!("{key}.args"), message));
        }
        let no_params_reason =
            key.starts_with("reference").then_some("the reference must be the same for every descriptor");
        for (field, expr) in launch.iter_expressions() {
            self.check_names(format!("{key}.{field}"), expr, no_params_reason)?;
        }
        Ok(())
    }

    fn validate_arg(&self, kernel: &Kernel, name: &String, arg: &Arg) -> Result<(), ValidationError> {
        let key = format!("args.{name}");
        check_identifier(key.clone(), name)?;
        require(
            arg.len.is_some() != arg.value.is_some(),
            &key,
            "the argument must have either `len` (a buffer) or `value` (a scalar)",
        )?;
        let has_buffer_keys = arg.fill.is_some() || arg.output || arg.symbol.is_some();
        require(
            arg.len.is_some() || !has_buffer_keys,
            &key,
            "`fill`, `output` and `symbol` apply only to buffers, which have a `len`",
        )?;
        let has_random_keys = arg.range.is_some() || arg.seed.is_some();
        require(
            matches!(arg.fill, Some(Fill::Random)) || !has_random_keys,
            &key,
            "`range` and `seed` require `fill = \"random\"`",
        )?;
        require(
            arg.symbol.is_none() || (arg.fill.is_some() && !arg.output),
            &key,
            "an argument with `symbol` must have a `fill` and cannot be an output",
        )?;
        require(arg.output || arg.tolerance == Tolerance::default(), &key, "`tolerance` requires `output = true`")?;
        require(arg.output || !arg.partial, &key, "`partial` requires `output = true`")?;
        require(
            !arg.mutable || (arg.fill.is_some() && !arg.output),
            &key,
            "`mutable` applies only to inputs, which have a `fill` and are not outputs",
        )?;
        check_tolerance(&format!("{key}.tolerance"), arg.tolerance)?;
        let is_passed_to = |launches: &[Launch]| launches.iter().any(|launch| launch.args.contains(name));
        require(
            !arg.output || is_passed_to(&kernel.launch),
            &key,
            format!("the output `{name}` is not passed to any [[launch]]"),
        )?;
        let is_in_reference = kernel.reference.is_empty() || is_passed_to(&kernel.reference);
        require(
            !arg.output || is_in_reference,
            &key,
            format!("the output `{name}` is not passed to any [[reference]]"),
        )?;

        let no_params_reason = (arg.output || is_passed_to(&kernel.reference))
            .then_some("outputs and the reference's arguments cannot depend on parameters");
        for (field, expr) in [("len", &arg.len), ("value", &arg.value)] {
            if let Some(expr) = expr {
                self.check_names(format!("{key}.{field}"), expr, no_params_reason)?;
            }
        }
        let no_params_reason = Some("the inputs must be the same for every descriptor");
        for bound in arg.range.iter().flatten() {
            self.check_names(format!("{key}.range"), bound, no_params_reason)?;
        }
        match &arg.fill {
            Some(Fill::Computed(expr)) => {
                let has_name_conflict =
                    expr.list_names().contains(&INDEX_VARIABLE) && self.problems[0].0.contains_key(INDEX_VARIABLE);
                require(
                    !has_name_conflict,
                    format!("{key}.fill"),
                    "`i` is the element index in `fill`; rename the problem key `i`",
                )?;
                self.check_names(format!("{key}.fill"), expr, no_params_reason)
            }
            Some(Fill::File(raw_file)) => {
                let fill_key = format!("{key}.fill");
                for problem in &self.problems {
                    let path = raw_file.file.render(&[problem]).at_path(&fill_key)?;
                    self.bundle.check_contains_file(&path).at_path(&fill_key)?;
                }
                Ok(())
            }
            Some(Fill::Random) | None => Ok(()),
        }
    }

    /// Counts the descriptors and plans the launches of a sample of them, on an assumed device.
    pub fn summarize_space(&self) -> Result<SpaceSummary, ValidationError> {
        let device_properties = DeviceProperties::get_defaults(self.list_backends()[0]);
        for (kernel, problem) in self.as_kernel().into_iter().cartesian_product(&self.problems) {
            check_problem(kernel, problem, &device_properties).map_err(|error| append_context(error, problem))?;
        }
        let get_space_inputs = |problem| self.get_space_inputs(problem, &device_properties);
        let depends_on_device = get_space_inputs(&self.problems[0]).0.keys().any(|name| name.starts_with("device."));
        let mut first_size = None;
        for problem in self.problems.iter().unique_by(|problem| get_space_inputs(problem).to_hash()) {
            let space = Space::new(self.build_space_definition(problem, &device_properties)?)?;
            let size = *first_size.get_or_insert(space.get_size());
            if !space.is_empty() {
                self.as_kernel()
                    .map_or(Ok(()), |kernel| check_sampled_descriptors(kernel, &space, problem, &device_properties))?;
                return Ok(SpaceSummary { size, assumed_device: depends_on_device.then_some(device_properties) });
            }
        }
        require(
            depends_on_device,
            "constraints",
            "no descriptor satisfies all constraints; relax a constraint, or add values to [params]",
        )?;
        Ok(SpaceSummary { size: SpaceSize { count: 0.0, is_exact: true }, assumed_device: Some(device_properties) })
    }
}

fn check_tolerance(key: &str, tolerance: Tolerance) -> Result<(), ValidationError> {
    for (field, value) in [("relative", tolerance.relative), ("absolute", tolerance.absolute)] {
        let Some(value) = value else { continue };
        require(
            value.is_finite() && value >= 0.0,
            key,
            format!("`{field}` is {value}; it must be finite and non-negative"),
        )?;
    }
    Ok(())
}

/// Checks the conditions on `problem` that do not depend on the descriptor.
fn check_problem(
    kernel: &Kernel,
    problem: &Problem,
    device_properties: &DeviceProperties,
) -> Result<(), ValidationError> {
    let scope = [problem, &device_properties.to_values()];
    kernel.plan_reference(&Descriptor::default(), problem, device_properties)?;
    for (name, arg) in &kernel.args {
        arg.evaluate_random_range(name, &scope)?;
        if arg.output {
            require(
                arg.evaluate_length(name, &scope)? > 0,
                format!("args.{name}.len"),
                format!("the output `{name}` has length 0; it must have at least 1 element"),
            )?;
        }
        if let Some(Fill::Computed(fill)) = &arg.fill {
            let evaluate_first_element = || -> expr::Result<_> {
                arg.element.convert_value(&fill.bind_names(&[INDEX_VARIABLE], &scope)?.eval(&[Value::Int(0)])?)
            };
            evaluate_first_element().at_path(format!("args.{name}.fill"))?;
        }
    }
    Ok(())
}

/// Checks that at least one sampled descriptor has a valid plan. A launch that fails for only some descriptors is
/// recorded as their `launch_error`; one that fails for all is an error in the workload.
fn check_sampled_descriptors(
    kernel: &Kernel,
    space: &Space,
    problem: &Problem,
    device_properties: &DeviceProperties,
) -> Result<(), ValidationError> {
    let mut rng = SmallRng::seed_from_u64(0);
    let mut first_error = None;
    for point in iter::from_fn(|| space.sample_point(&mut rng)).take(1000) {
        let params = space.definition.get_descriptor(&point);
        let Err(error) = kernel.plan_launches(&params, problem, device_properties) else { return Ok(()) };
        first_error.get_or_insert(append_context(error, &params));
    }
    first_error.map_or(Ok(()), Err)
}

/// Adds the problem or the descriptor that caused `error` to its message.
fn append_context(error: ValidationError, values: &Values) -> ValidationError {
    if values.0.is_empty() {
        error
    } else {
        ValidationError::new(error.path, format!("{}, for {values}", error.message))
    }
}

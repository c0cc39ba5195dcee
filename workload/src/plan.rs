//! A kernel workload with its expressions evaluated for one descriptor, problem and device.

use std::any::type_name;

use benchfleet_shared::{
    device::DeviceProperties,
    measurement::LaunchGeometry,
    validation::{ErrorPath, ValidationError, require},
    values::{Descriptor, Problem, Scalar},
};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::{
    element::ElementType,
    expr::{
        Expr, Scope, Value, {self},
    },
    kernel::{Arg, Kernel, Launch},
    signature::PassedArgument,
};

#[derive(Debug, Clone, PartialEq)]
pub struct LaunchPlan {
    pub units: Vec<CompilationUnit>,
    pub buffers: Vec<PlannedBuffer>,
    /// The launches to run, without those that `when` skips.
    pub calls: Vec<KernelCall>,
    /// The number of launches that the workload lists, which is the length of `kernel_ns`.
    pub launch_count: usize,
}

/// The input of one compiler invocation. Paths are relative to the workload's directory.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CompilationUnit {
    pub source: String,
    pub defines: Vec<(String, String)>,
    pub options: Vec<String>,
    pub include_dirs: Vec<String>,
    pub entries: Vec<String>,
    #[serde(rename = "passed")]
    pub passed_arguments: Vec<PassedArgument>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct PlannedBuffer {
    pub name: String,
    pub len: usize,
}

#[derive(Debug, Clone, PartialEq)]
pub struct KernelCall {
    /// The index of the call in the workload's list of launches.
    pub index: usize,
    pub unit_index: usize,
    pub entry: String,
    pub args: Vec<CallArgument>,
    pub block: [u32; 3],
    pub grid: [u32; 3],
    pub dimension_count: usize,
    pub shared_memory: Option<u32>,
    pub timed: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum CallArgument {
    Buffer(String),
    Scalar(ElementType, Scalar),
}

impl CompilationUnit {
    /// Creates the compilation unit for a source that is built into benchfleet.
    pub fn from_built_in_entries(entries: &[&str]) -> Self {
        Self { entries: entries.iter().map(|&entry| entry.into()).collect(), ..Self::default() }
    }
}

impl KernelCall {
    /// Creates a one-dimensional call of a kernel that is built into benchfleet.
    pub fn from_built_in_entry(entry: &str, block_size: u32, block_count: u32) -> Self {
        Self {
            index: 0,
            unit_index: 0,
            entry: entry.into(),
            args: Vec::new(),
            block: [block_size, 1, 1],
            grid: [block_count, 1, 1],
            dimension_count: 1,
            shared_memory: None,
            timed: true,
        }
    }
    pub fn to_geometry(&self) -> LaunchGeometry {
        LaunchGeometry {
            grid: self.grid[..self.dimension_count].into(),
            block: self.block[..self.dimension_count].into(),
        }
    }
}

impl Kernel {
    pub fn plan_launches(
        &self,
        params: &Descriptor,
        problem: &Problem,
        device_properties: &DeviceProperties,
    ) -> Result<LaunchPlan, ValidationError> {
        let plan = self.plan_section("launch", &self.launch, params, problem, device_properties)?;
        require(plan.calls.iter().any(|call| call.timed), "launch", "`when` skips every timed launch")?;
        Ok(plan)
    }

    /// Plans the reference launches. They depend on no parameter; `params` is only for a source that does not compile
    /// without the parameter macros.
    pub fn plan_reference(
        &self,
        params: &Descriptor,
        problem: &Problem,
        device_properties: &DeviceProperties,
    ) -> Result<LaunchPlan, ValidationError> {
        self.plan_section("reference", &self.reference, params, problem, device_properties)
    }

    fn plan_section(
        &self,
        section: &str,
        launches: &[Launch],
        params: &Descriptor,
        problem: &Problem,
        device_properties: &DeviceProperties,
    ) -> Result<LaunchPlan, ValidationError> {
        let scope: Scope = &[params, problem, &device_properties.to_values()];
        let defines = self.evaluate_defines(params, scope)?;
        let mut units = Vec::<CompilationUnit>::new();
        let mut calls = Vec::new();
        for (index, launch) in launches.iter().enumerate() {
            let key = format!("{section}.{index}");
            if let Some(when) = &launch.when
                && !when.eval(scope).at_path(format!("{key}.when"))?.is_true()
            {
                continue;
            }
            let source = launch.source.as_ref().unwrap_or(&self.source).get_path(device_properties.backend);
            let source = source.ok_or_else(|| {
                ValidationError::new(
                    "source",
                    format!("the workload has no source for the {} backend", device_properties.backend),
                )
            })?;
            let unit_index = units.iter().position(|unit| unit.source == source).unwrap_or_else(|| {
                units.push(CompilationUnit {
                    source: source.into(),
                    defines: defines.clone(),
                    options: self.options.iter_for_backend(device_properties.backend).map(Into::into).collect(),
                    include_dirs: self.include_dirs.clone(),
                    entries: Vec::new(),
                    passed_arguments: Vec::new(),
                });
                units.len() - 1
            });
            let call = self.plan_call(&key, launch, index, unit_index, scope)?;
            if !units[unit_index].entries.contains(&call.entry) {
                units[unit_index].entries.push(call.entry.clone());
            }
            units[unit_index].passed_arguments.extend(launch.args.iter().enumerate().map(|(index, name)| {
                PassedArgument {
                    entry: call.entry.clone(),
                    index,
                    name: name.clone(),
                    element: self.args[name].element,
                    is_buffer: self.args[name].value.is_none(),
                }
            }));
            calls.push(call);
        }
        let is_passed =
            |name: &String| calls.iter().flat_map(|call| &call.args).contains(&CallArgument::Buffer(name.clone()));
        let required_args =
            self.args.iter().filter(|(name, arg)| arg.output || arg.symbol.is_some() || is_passed(name));
        let buffers = required_args
            .map(|(name, arg)| Ok(PlannedBuffer { name: name.clone(), len: arg.evaluate_length(name, scope)? }));
        Ok(LaunchPlan { buffers: buffers.try_collect()?, units, calls, launch_count: launches.len() })
    }

    /// Evaluates the preprocessor definitions. One that uses a name outside `scope` is omitted, because the reference
    /// has no parameters.
    fn evaluate_defines(&self, params: &Descriptor, scope: Scope) -> Result<Vec<(String, String)>, ValidationError> {
        let Some(defines) = &self.defines else {
            let evaluate_define = |(name, value): (&String, _)| {
                Ok((name.clone(), Value::from(value).to_source_text().at_path("params")?))
            };
            return params.0.iter().map(evaluate_define).collect();
        };
        let is_in_scope =
            |expr: &Expr| expr.list_names().iter().all(|name| scope.iter().any(|values| values.0.contains_key(*name)));
        let evaluate_define = |(name, expr): (&String, &Expr)| {
            Ok((
                name.clone(),
                expr.eval_and_convert(scope, |value| value.to_source_text()).at_path(format!("defines.{name}"))?,
            ))
        };
        defines.iter().filter(|(_, expr)| is_in_scope(expr)).map(evaluate_define).collect()
    }

    fn plan_call(
        &self,
        key: &str,
        launch: &Launch,
        index: usize,
        unit_index: usize,
        scope: Scope,
    ) -> Result<KernelCall, ValidationError> {
        let evaluate_extent = |field: &str, sizes: &[Expr]| {
            let mut extent = [1; 3];
            for (size, expr) in extent.iter_mut().zip(sizes) {
                *size = evaluate_size(expr, scope, 1).at_path(format!("{key}.{field}"))?;
            }
            Ok(extent)
        };
        let evaluate_argument = |name: &String| {
            let arg = &self.args[name];
            let Some(value) = &arg.value else { return Ok(CallArgument::Buffer(name.clone())) };
            let value = value
                .eval_and_convert(scope, |value| arg.element.convert_value(&value))
                .at_path(format!("args.{name}.value"))?;
            Ok(CallArgument::Scalar(arg.element, value))
        };
        let shared_memory = launch.shared_memory.as_ref().map(|bytes| evaluate_size(bytes, scope, 0));
        Ok(KernelCall {
            index,
            unit_index,
            entry: launch.entry.render(scope).at_path(format!("{key}.entry"))?,
            args: launch.args.iter().map(evaluate_argument).try_collect()?,
            block: evaluate_extent("block", &launch.block)?,
            grid: evaluate_extent("grid", &launch.grid)?,
            dimension_count: launch.block.len().max(launch.grid.len()),
            shared_memory: shared_memory.transpose().at_path(format!("{key}.shared_memory"))?,
            timed: launch.timed,
        })
    }
}

impl Arg {
    /// Evaluates the length of a buffer, in elements. Fails for a scalar.
    pub fn evaluate_length(&self, name: &str, scope: Scope) -> Result<usize, ValidationError> {
        let key = format!("args.{name}.len");
        let len: usize =
            evaluate_size(self.len.as_ref().ok_or("a buffer requires `len`").at_path(&key)?, scope, 0).at_path(&key)?;
        require(len < 1 << 48, key, format!("the buffer has {len} elements; it must have fewer than 2^48"))?;
        Ok(len)
    }

    /// Evaluates the bounds of a random fill. Returns `None` if `range` is not set.
    pub fn evaluate_random_range(&self, name: &str, scope: Scope) -> Result<Option<[f64; 2]>, ValidationError> {
        let Some([low, high]) = &self.range else { return Ok(None) };
        let key = format!("args.{name}.range");
        let integer_range = self.element.get_integer_range();
        let evaluate_bound = |expr: &Expr| {
            expr.eval_and_convert(scope, |value| {
                if integer_range.is_some() { Ok(value.to_integral()? as f64) } else { value.to_float() }
            })
        };
        let low = evaluate_bound(low).at_path(&key)?;
        let high = evaluate_bound(high).at_path(&key)?;
        require(
            low < high && (high - low).is_finite(),
            &key,
            format!("the range from {low} to {high} is empty or not finite"),
        )?;
        let fits =
            integer_range.is_none_or(|range| range.contains(&(low as i128)) && range.contains(&(high as i128 - 1)));
        require(fits, key, format!("the range from {low} to {high} does not fit in {}", self.element))?;
        Ok(Some([low, high]))
    }
}

fn evaluate_size<T: TryFrom<i64>>(expr: &Expr, scope: Scope, minimum: i64) -> expr::Result<T> {
    expr.eval_and_convert(scope, |value| match value.to_integral()? {
        size if size < minimum => Err(expr::Error::new(format!("the size is {size}; it must be at least {minimum}"))),
        size => T::try_from(size)
            .map_err(|_| expr::Error::new(format!("the size {size} does not fit in {}", type_name::<T>()))),
    })
}

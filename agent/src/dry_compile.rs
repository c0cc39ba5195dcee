//! Compiles a workload for a GPU that need not be present, so that CI finds compile errors before the fleet does.

use benchfleet_shared::{
    device::{Backend, DeviceProperties},
    validation::ValidationError,
    values::Descriptor,
};
use benchfleet_worker_protocol::{CompileRequest, CompilerTarget, Toolchain, Vendor, WorkerError};
use benchfleet_workload::{WorkloadFile, space::Space};
use rand::{SeedableRng, rngs::SmallRng};

use crate::supervisor::{Launcher, WorkerProcess};

#[derive(Debug, thiserror::Error)]
pub enum CompileCheckError {
    #[error("`{0}` is not a GPU architecture; expected a name such as gfx942 or sm_90")]
    UnknownArchitecture(String),
    #[error("workload `{workload}` has no source for {backend}")]
    MissingSource { workload: String, backend: Backend },
    #[error("no descriptor meets the constraints")]
    EmptySpace,
    #[error(transparent)]
    InvalidWorkload(#[from] ValidationError),
    #[error("{params} does not compile for {architecture}: {cause}")]
    Compilation { params: Descriptor, architecture: String, cause: Box<WorkerError> },
    #[error("cannot create a temporary directory: {0}")]
    TemporaryDirectory(std::io::Error),
}

/// Compiles one descriptor of the first problem, and the reference. Returns that descriptor.
pub async fn compile_for_architecture(
    file: &WorkloadFile,
    architecture: &str,
) -> Result<Descriptor, CompileCheckError> {
    let WorkloadFile { workload, root, .. } = file;
    let backend = match Vendor::from_architecture(architecture) {
        Some(Vendor::Amd) => Backend::Hip,
        Some(Vendor::Nvidia) => Backend::Cuda,
        None => return Err(CompileCheckError::UnknownArchitecture(architecture.into())),
    };
    let Some(kernel) = workload.as_kernel().filter(|kernel| kernel.list_backends().contains(&backend)) else {
        return Err(CompileCheckError::MissingSource { workload: workload.name.clone(), backend });
    };
    let problem = &workload.problems[0];
    let traits = DeviceProperties {
        arch: architecture.split(':').next().unwrap_or_default().into(),
        ..DeviceProperties::get_defaults(backend)
    };
    let space = Space::new(workload.build_space_definition(problem, &traits)?)?;
    let point = space.sample_point(&mut SmallRng::seed_from_u64(0)).ok_or(CompileCheckError::EmptySpace)?;
    let params = space.definition.get_descriptor(&point);

    let plan = kernel.plan_launches(&params, problem, &traits)?;
    let reference_params = if kernel.is_source_shared_with_reference() { &params } else { &Descriptor::default() };
    let reference_plan = kernel.plan_reference(reference_params, problem, &traits)?;
    let toolchain = Toolchain { backend, architecture: architecture.into(), major: None, stack: String::new() };
    // The user's files can change under the same path, so the binaries are not cached.
    let cache = tempfile::tempdir().map_err(CompileCheckError::TemporaryDirectory)?;
    let compilation = async {
        let launcher = Launcher::new_unconfined(cache.path());
        let mut compiler = WorkerProcess::spawn_compiler(&launcher, CompilerTarget::Toolchain(toolchain)).await?;
        for unit in [plan.units, reference_plan.units].concat() {
            compiler
                .compile_unit(&CompileRequest { workload_directory: root.join(&workload.bundle.directory), unit })
                .await?;
        }
        Ok(())
    };
    match compilation.await {
        Ok(()) => Ok(params),
        Err(cause) => {
            Err(CompileCheckError::Compilation { params, architecture: architecture.into(), cause: Box::new(cause) })
        }
    }
}

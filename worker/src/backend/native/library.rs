//! Opens the vendors' libraries, and declares the functions that HIP and CUDA have in common.

use std::{env, path::PathBuf};

use benchfleet_shared::device::Backend;
use benchfleet_worker_protocol::WorkerError;
use itertools::Itertools;
use libloading::Library;

/// Returns the directories in which the backend's toolkit may be installed.
pub fn list_toolkit_directories(backend: Backend) -> impl Iterator<Item = PathBuf> {
    // ROCm 10 is installed one level deeper than earlier releases.
    let (variables, default_directories): (&[&str], &[&str]) = match backend {
        Backend::Hip => (&["ROCM_PATH"], &["/opt/rocm", "/opt/rocm/core"]),
        _ => (&["CUDA_PATH", "CUDA_HOME"], &["/usr/local/cuda"]),
    };
    variables.iter().filter_map(env::var_os).map(PathBuf::from).chain(default_directories.iter().map(PathBuf::from))
}

/// Loads the first library in `names` that is on the loader's search path or in a toolkit directory. The library is
/// never unloaded, so its function pointers stay valid.
pub fn open_library(backend: Backend, names: &[String]) -> Result<&'static Library, WorkerError> {
    let directories = list_toolkit_directories(backend)
        .flat_map(|toolkit| ["lib", "lib64", "extras/CUPTI/lib64"].map(|directory| toolkit.join(directory)));
    let mut load_error = None;
    for (directory, name) in [PathBuf::new()].into_iter().chain(directories).cartesian_product(names) {
        let path = directory.join(name);
        // SAFETY: a library may run arbitrary code when it is loaded, which is why the worker is a separate process.
        match unsafe { Library::new(&path) } {
            Ok(library) => return Ok(Box::leak(Box::new(library))),
            Err(error) => {
                let cause = std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
                if !cause.starts_with(&format!("{}: cannot open", path.display())) {
                    load_error.get_or_insert(format!("cannot load {}: {cause}", path.display()));
                }
            }
        }
    }
    let library_name = names[0].split(".so").next().unwrap_or_default();
    Err(WorkerError::from_infrastructure(load_error.unwrap_or_else(|| format!("{library_name} was not found"))))
}

/// Loads the function `name` from `library`.
///
/// # Safety
/// `F` must be the function's type.
pub unsafe fn load_function<F: Copy>(library: &'static Library, name: &str) -> Result<F, WorkerError> {
    // SAFETY: the caller guarantees that `F` is the function's type.
    unsafe { library.get::<F>(name) }
        .map(|symbol| *symbol)
        .map_err(|_| WorkerError::from_infrastructure(format!("the library is too old: it does not export `{name}`")))
}

/// Declares a struct of pointers to functions that return a status, each with its HIP and its CUDA symbol name.
macro_rules! declare_functions {
    ($table:ident { $($field:ident = $hip:literal | $cuda:literal ($($argument:ty),*);)* }) => {
        pub struct $table {
            $(pub $field: unsafe extern "C" fn($($argument),*) -> std::ffi::c_int,)*
        }

        impl $table {
            fn load(backend: Backend, library: &'static libloading::Library) -> Result<Self, WorkerError> {
                let select_name = |hip, cuda| if backend == Backend::Hip { hip } else { cuda };
                // SAFETY: the types match the vendors' headers, against which the tests' fake libraries are built.
                unsafe {
                    Ok(Self {
                        $($field: $crate::backend::native::library::load_function(library, select_name($hip, $cuda))?,)*
                    })
                }
            }
        }
    };
}

pub(super) use declare_functions;

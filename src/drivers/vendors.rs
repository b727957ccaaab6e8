//! Says why an OpenCL vendor's driver does not load. The loader passes over such a driver in silence.

use libloading::os::unix::{Library, RTLD_LAZY, RTLD_LOCAL};
use std::ffi::{OsStr, c_int};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::{env, fs};

const SYSTEM_FOLDER: &str = "/etc/OpenCL/vendors";

/// The loader that comes with a driver in `OCL_ICD_FILENAMES`, as in Intel's packages. Their programs use it, and the system's
/// may ignore that variable.
pub fn loader_of_named_driver() -> Option<PathBuf> {
    let named = env::var_os("OCL_ICD_FILENAMES")?;
    let drivers = env::split_paths(&named).filter(|driver| driver.is_absolute());
    drivers.map(|driver| driver.with_file_name("libOpenCL.so.1")).find(|path| path.exists())
}

/// Opens a library for good. One from a wheel may need neighbours that only its programs know where to find.
pub fn open_with_neighbours(file: &Path, flags: c_int) -> Result<(), libloading::Error> {
    let mut opened = vec![file.to_owned()];
    let mut waiting = opened.clone();
    while let Some(next) = waiting.last() {
        // SAFETY: a driver and its libraries are made to be loaded.
        match unsafe { Library::open(Some(next), flags) } {
            Ok(library) => {
                // Drivers start threads, which would crash if their code went away.
                std::mem::forget(library);
                waiting.pop();
            }
            Err(error) => {
                let words = error.to_string();
                let missing = file.with_file_name(words.split(": ").next().unwrap_or_default());
                if !file.is_absolute() || !missing.is_file() || opened.contains(&missing) {
                    return Err(error);
                }
                opened.push(missing.clone());
                waiting.push(missing);
            }
        }
    }
    Ok(())
}

/// One line for each driver that is registered and cannot be loaded, with the dynamic linker's own words.
pub fn failures() -> Vec<String> {
    let mut lines = Vec::new();
    for (named_by, library) in registered() {
        let is_passed_over = named_by == "OCL_ICD_FILENAMES" && library.as_deref().is_ok_and(|it| !is_loaded(it));
        match library.and_then(|library| try_in_child(&library).map(|()| library)) {
            Err(why) => lines.push(format!("cannot load the OpenCL driver that {named_by} names: {why}")),
            Ok(library) if is_passed_over => lines.push(format!(
                "this OpenCL loader ignores OCL_ICD_FILENAMES, so only a program with another loader gets {library}; \
                 OCL_ICD_VENDORS={library} selects it here"
            )),
            Ok(_) => {}
        }
    }
    lines
}

/// Each library, with the file or the variable that names it.
fn registered() -> Vec<(String, Result<String, String>)> {
    let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
    let mut libraries = Vec::new();
    for library in variable("OCL_ICD_FILENAMES").unwrap_or_default().split(':').filter(|it| !it.is_empty()) {
        libraries.push(("OCL_ICD_FILENAMES".into(), Ok(library.into())));
    }
    let folder = PathBuf::from(variable("OPENCL_VENDOR_PATH").unwrap_or(SYSTEM_FOLDER.into()));
    // As in ocl-icd, the variable names a folder, one `.icd` file, or a library.
    let files = match variable("OCL_ICD_VENDORS") {
        // That loader may have a folder of its own, and drivers that it has left out can clash with those that it has loaded.
        None if loader_of_named_driver().is_some() => Vec::new(),
        None => icd_files(&folder),
        Some(value) if Path::new(&value).is_dir() => icd_files(value.as_ref()),
        Some(value) if value.ends_with(".icd") => {
            vec![Some(folder.join(&value)).filter(|path| path.exists()).unwrap_or(value.into())]
        }
        Some(value) => {
            libraries.push(("OCL_ICD_VENDORS".into(), Ok(value)));
            Vec::new()
        }
    };
    for file in files {
        let library = match fs::read_to_string(&file) {
            // Loaders take off the newline alone, so a carriage return is part of the name.
            Ok(text) => Ok(text.strip_suffix('\n').unwrap_or(&text).to_owned()),
            Err(error) => Err(format!("the file cannot be read: {error}")),
        };
        libraries.push((file.display().to_string(), library));
    }
    libraries
}

fn icd_files(folder: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    files.retain(|file| file.extension() == Some(OsStr::new("icd")));
    files.sort();
    files
}

fn is_loaded(name: &str) -> bool {
    // SAFETY: nothing is loaded, so no initialiser runs.
    unsafe { Library::open(Some(name), RTLD_LAZY | libc::RTLD_NOLOAD) }.is_ok()
}

/// Drivers that the loader has left out can clash with those that it has loaded, as two builds of PoCL do at exit.
fn try_in_child(name: &str) -> Result<(), String> {
    const MOST_SECONDS: u32 = 30;
    if name.is_empty() || is_loaded(name) {
        return load(name);
    }
    let cannot = |error: io::Error| format!("it could not be tried: {error}");
    let (mut reader, mut writer) = io::pipe().map_err(cannot)?;
    // SAFETY: the C library makes its allocator and its loader usable in the child, which runs no exit handlers.
    let child = unsafe { libc::fork() };
    if child == 0 {
        // SAFETY: it takes no pointers.
        unsafe { libc::alarm(MOST_SECONDS) };
        let _ = writeln!(writer, "{}", load(name).err().unwrap_or_default());
        // SAFETY: it takes no pointers.
        unsafe { libc::_exit(0) };
    } else if child < 0 {
        return Err(cannot(io::Error::last_os_error()));
    }
    drop(writer);
    let mut answer = String::new();
    let read = reader.read_to_string(&mut answer);
    // SAFETY: the child is ours, and its status is not asked for.
    unsafe { libc::waitpid(child, std::ptr::null_mut(), 0) };
    read.map_err(cannot)?;
    match answer.strip_suffix('\n') {
        Some("") => Ok(()),
        Some(why) => Err(why.into()),
        None => Err(format!("{name} crashes or hangs when it is loaded")),
    }
}

fn load(name: &str) -> Result<(), String> {
    if name.is_empty() {
        return Err("the file is empty".into());
    }
    // SAFETY: the loader has already opened this library, or tried to, in the same way.
    let library = unsafe { Library::open(Some(name), RTLD_LAZY | RTLD_LOCAL) }.map_err(|error| error.to_string())?;
    // SAFETY: the symbol is only looked for. Every driver has it.
    let entry = unsafe { library.get::<*const u8>(b"clGetExtensionFunctionAddress") }.map(drop);
    // Drivers start threads, which would crash if their code went away.
    std::mem::forget(library);
    entry.map_err(|error| error.to_string())
}

//! What Cargo has to be told beyond the manifest.

fn main() {
    // `include_dir` does not notice a file that is added to an embedded folder.
    for folder in ["agents", "hooks", "plugin", "skills"] {
        println!("cargo::rerun-if-changed={folder}");
    }
    // Relocating the binary would cost each hook and each server half a millisecond and a megabyte.
    if std::env::var("TARGET").is_ok_and(|target| target.ends_with("-linux-gnu")) {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}

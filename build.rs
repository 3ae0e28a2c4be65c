//! `include_dir` does not notice a file that is added to an embedded folder.

fn main() {
    for folder in ["agents", "hooks", "plugin", "skills"] {
        println!("cargo::rerun-if-changed={folder}");
    }
}

//! Cargo cannot see that the embedded folders gained a migration, unless it is told to watch them.

fn main() {
    println!("cargo::rerun-if-changed=meta");
    println!("cargo::rerun-if-changed=site");
}

fn main() {
    // The compiler notices an edited migration, but not a new one.
    println!("cargo::rerun-if-changed=sql");
}

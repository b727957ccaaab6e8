fn main() {
    // Our own uses of an exported name must reach our code, whatever else is preloaded.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-Bsymbolic");
    // Drivers keep pointers to our callbacks, and our thread keeps running, after a loader closes its layers.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
}

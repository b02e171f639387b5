//! No flag keeps the controller's webhook off other interfaces, so it may run only where there are none.

pub fn assert_only_loopback() {
    let table = std::fs::read_to_string("/proc/net/dev").expect("this suite needs Linux's network namespaces");
    let advice = "the controller would listen on every interface; `make interop` runs it in a network namespace";
    assert_eq!(interfaces(&table), ["lo"], "{advice}");
}

fn interfaces(table: &str) -> Vec<&str> {
    table.lines().filter_map(|line| Some(line.rsplit_once(':')?.0.trim())).collect()
}

#[test]
fn every_interface_is_seen() {
    let table = "Inter-|   Receive\n face |bytes    packets\n    lo:       0       0\n  eth0:12345678       9\n";
    assert_eq!(interfaces(table), ["lo", "eth0"]);
}

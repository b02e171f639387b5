//! Keeps each of `AdditionalClusters` in its place in the list.
//!
//! Each place is an access entry. CloudFormation creates a new entry before it deletes the old one, so a cluster that
//! moved would collide with itself.

use anyhow::{Result, ensure};

const PLACES: usize = 15;

/// The cluster of an item such as `blue:enforce`.
fn name_of(item: &str) -> &str {
    item.split(':').next().unwrap_or_default()
}

/// The items of `wanted`: each where `deployed` has its cluster, or else where it was written, or in the first gap.
pub fn arrange(deployed: &str, wanted: &str) -> Result<String> {
    let items = Vec::from_iter(wanted.split(',').map(str::trim).enumerate().filter(|(_, item)| !item.is_empty()));
    ensure!(
        items.len() <= PLACES,
        "AdditionalClusters has {} clusters, and a stack takes {PLACES}; give the others a stack of their own",
        items.len()
    );
    let (mut places, mut new) = ([""; PLACES], Vec::new());
    for (written_at, item) in items {
        match deployed.split(',').take(PLACES).position(|it| name_of(it) == name_of(item)) {
            Some(place) => places[place] = item,
            None => new.push((written_at, item)),
        }
    }
    for (written_at, item) in new {
        let free = [written_at].into_iter().chain(0..PLACES).find(|place| places.get(*place) == Some(&""));
        places[free.expect("there are no more items than places")] = item;
    }
    Ok(places.join(",").trim_end_matches(',').to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cluster_keeps_its_place_however_the_list_is_written() {
        for (deployed, wanted, expected) in [
            ("", "blue, green", "blue,green"),
            ("", "blue,,red", "blue,,red"),
            ("blue,green", "green:enforce,blue", "blue,green:enforce"),
            ("blue,green,red", "blue,red", "blue,,red"),
            ("blue,green,red", "red", ",,red"),
            ("blue,green,red", "blue", "blue"),
            ("blue,,red", "pink,red,blue,grey", "blue,pink,red,grey"),
            ("blue:enforce", "green", "green"),
            ("blue", "blue-2,blue", "blue,blue-2"),
            ("blue,green", "", ""),
        ] {
            assert_eq!(arrange(deployed, wanted).unwrap(), expected, "{wanted} after {deployed}");
        }
    }

    #[test]
    fn a_full_list_can_swap_a_cluster_and_cannot_grow() {
        let list = |range: std::ops::Range<u8>| Vec::from_iter(range.map(|it| format!("c{it}"))).join(",");
        assert_eq!(arrange(&list(0..15), &list(1..16)).unwrap(), format!("c15,{}", list(1..15)));
        assert!(arrange(&list(0..15), &list(0..16)).unwrap_err().to_string().contains("a stack takes 15"));
    }
}

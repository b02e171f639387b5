//! An engine for each domain, over one table and one cluster. The function and the command line share it.

use aws_config::SdkConfig;

use crate::{
    accelerator::Accelerators,
    cluster::Cluster,
    control::Control,
    engine::{Domain, Engine},
    lattice::Lattice,
    owner::{Owner, OwnerKind},
    pace::Pace,
    settings::Settings,
    state::Store,
    trigger::Service,
};

pub const DOMAINS: [&str; 2] = [Accelerators::NAME, Lattice::NAME];

pub struct Engines {
    pub store: Store,
    pub control: Control,
    pub lattice: Engine<Lattice>,
    pub accelerators: Engine<Accelerators>,
}

impl Engines {
    pub fn new(settings: &Settings, config: &SdkConfig, cluster: &Cluster) -> Self {
        let (pace, store) = (Pace::new(settings.call_rate), Store::new(config, settings.table.clone()));
        let (paced, control) = (pace.applied_to(config), Control::new(store.clone(), cluster.clone(), settings));
        let shared = (&store, &control, &pace, settings);
        Self {
            lattice: engine(Lattice::new(&paced, cluster.clone(), settings), shared),
            accelerators: engine(Accelerators::new(&paced, cluster.clone(), settings), shared),
            store,
            control,
        }
    }
}

fn engine<D>(domain: D, (store, control, pace, settings): (&Store, &Control, &Pace, &Settings)) -> Engine<D> {
    Engine { domain, store: store.clone(), control: control.clone(), pace: pace.clone(), settings: settings.clone() }
}

impl Service {
    pub const ALL: [Self; 2] = [Self::Lattice, Self::Accelerator];

    pub fn of(owner: &Owner) -> Self {
        if owner.kind == OwnerKind::GlobalAccelerator { Self::Accelerator } else { Self::Lattice }
    }
}

/// Awaits `$work` with the engine of a `Service`. It is a macro because a closure cannot be generic.
macro_rules! with_engine {
    ($engines:expr, $service:expr, |$engine:ident| $work:expr) => {
        match $service {
            $crate::trigger::Service::Lattice => {
                let $engine = &$engines.lattice;
                Box::pin($work).await
            }
            $crate::trigger::Service::Accelerator => {
                let $engine = &$engines.accelerators;
                Box::pin($work).await
            }
        }
    };
}
pub(crate) use with_engine;

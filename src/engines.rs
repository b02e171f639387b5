//! An engine for each domain, over one table and one cluster. The function and the command line share it.

use aws_config::SdkConfig;

use crate::{
    accelerator::Accelerators,
    audits::Audits,
    aws::{ACCELERATOR_REGION, in_region},
    cluster::Cluster,
    control::Control,
    engine::{Domain, Engine},
    lattice::Lattice,
    owner::OwnerKind,
    pace::Pace,
    settings::Settings,
    state::Store,
    trigger::Service,
};

/// Those that repair, and are always swept.
pub const DOMAINS: [&str; 2] = [Accelerators::NAME, Lattice::NAME];

pub struct Engines {
    pub store: Store,
    pub control: Control,
    pub lattice: Engine<Lattice>,
    pub accelerators: Engine<Accelerators>,
    pub audits: Audits,
}

impl Engines {
    pub fn new(settings: &Settings, config: &SdkConfig, cluster: &Cluster) -> Self {
        let (pace, store) = (Pace::new(settings.call_rate), Store::new(config, settings.table.clone()));
        let (paced, control) = (pace.applied_to(config), Control::new(store.clone(), cluster.clone(), settings));
        let lattice = Lattice::new(&paced, cluster.clone(), settings);
        let accelerators = Accelerators::new(&paced, cluster.clone(), settings);
        Self {
            lattice: Engine::new(lattice, &store, &control, settings).with_history(config),
            accelerators: Engine::new(accelerators, &store, &control, settings)
                .with_history(&in_region(config, ACCELERATOR_REGION)),
            audits: Audits::new(settings, config, cluster, &store, &control),
            store,
            control,
        }
    }
}

impl Service {
    pub const ALL: [Self; 2] = [Self::Lattice, Self::Accelerator];

    pub fn of(kind: OwnerKind) -> Self {
        if kind == OwnerKind::GlobalAccelerator { Self::Accelerator } else { Self::Lattice }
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

/// The same, with the engine of any kind of owner.
macro_rules! with_engine_of {
    ($engines:expr, $kind:expr, |$engine:ident| $work:expr) => {
        match $kind {
            $crate::owner::OwnerKind::Stack => {
                let $engine = &$engines.audits.stacks;
                Box::pin($work).await
            }
            $crate::owner::OwnerKind::NodeClaim => {
                let $engine = &$engines.audits.nodes;
                Box::pin($work).await
            }
            kind => $crate::engines::with_engine!($engines, $crate::trigger::Service::of(kind), |$engine| $work),
        }
    };
}
pub(crate) use with_engine_of;

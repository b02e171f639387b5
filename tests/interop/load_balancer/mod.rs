//! The real AWS Load Balancer Controller at work on Ingresses and Services.

mod baseline;
mod harness;
mod passes;
mod pods;
mod watching;

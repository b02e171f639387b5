# yaml-language-server: $schema=policy.schema.json
#
# Put it in force with:
#   kubectl -n undrift create configmap policy --from-file=policy.yaml=infra/policy.example.yaml \
#     --dry-run=client -o yaml | kubectl apply -f -

# The first rule that matches a drift decides: enforce, audit (report only) or ignore. Drift that matches none is
# enforced. In a stack whose Mode is audit, no rule makes undrift write.
rules:
  # Wrong auth or a wrong association is always put right, whoever made it.
  - name: access
    classes: [access]
    action: enforce

  # The failover tooling and whoever is on call may move dials and weights. Their other changes are reverted.
  - name: failover
    classes: [traffic]
    principals:
      - arn:aws:iam::111122223333:role/failover
      - arn:aws:iam::*:role/AWSReservedSSO_OnCall_*
    action: ignore

  # A rule applies if all of its keys match. A list matches if one of its items does.
  - name: previews
    namespaces: [preview-*]
    kinds: [HTTPRoute, GRPCRoute]
    names: [pr-*]
    action: audit

  # Another tool sets the billing tags.
  - name: billing
    tagKeys: [CostCenter, "billing:*"]
    action: ignore

  # Whoever may edit an object may set its labels, and so exempt it.
  - name: migrating
    labels: {example.com/migrating: "true"}
    action: audit

# A repair has to fit every budget that applies to it. One that does not is deferred to a later sweep.
budgets:
  - name: steady
    owners: 10%
    per: 1h

  # A freeze, from Friday 18:00 UTC to Monday 06:00 UTC.
  - name: weekend
    owners: 0
    classes: [routing, traffic]
    window: {schedule: "0 18 * * 5", duration: 60h}

# The rest are the defaults.
breaker: {repairs: 3, within: 15m, coolDown: 30m}
massDrift: {percent: 10, owners: 5}
grace: 5m

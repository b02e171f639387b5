AWSTemplateFormatVersion: "2010-09-09"
Description: The alarms, the dashboard and the saved queries of one undrift stack. template.yaml nests it.

Parameters:
  Name: {Type: String}
  # Cluster and its name. With several clusters it is Stack and the stack's name, which has the values of them all.
  Dimension: {Type: String}
  DimensionValue: {Type: String}
  FunctionName: {Type: String}
  LogGroupName: {Type: String}
  QueueName: {Type: String}
  TopicArn: {Type: String}
  SweepIntervalMinutes: {Type: Number}
  FullSweepMinutes: {Type: Number}
  MaxSweepAgeSeconds: {Type: Number}

# A template cannot multiply. An alarm that looks at one period for each minute of the sweep interval spans
# three sweeps if its period is 180 seconds, and five if it is 300. Most periods may then have no value, or only
# those of healthy clusters. So one bad value fires an alarm, and the function counts the sweeps in a row itself.
Resources:
  FailedRepairs:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${Name} failed repairs
      AlarmDescription: >-
        undrift could not repair a drift. The saved query 'needs a person' gives the cluster and the cause.
      Namespace: undrift
      MetricName: Findings
      Dimensions: [{Name: !Ref Dimension, Value: !Ref DimensionValue}, {Name: Outcome, Value: failed}]
      Statistic: Maximum
      Period: 180
      EvaluationPeriods: !Ref SweepIntervalMinutes
      DatapointsToAlarm: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref TopicArn]

  UnknownOwners:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${Name} unknown owners
      AlarmDescription: >-
        Sweep after sweep cannot read some owners, so their drift goes unseen. The saved query 'unknown owners'
        gives the cluster and the cause.
      Namespace: undrift
      MetricName: UnknownOwnersStreak
      Dimensions: [{Name: !Ref Dimension, Value: !Ref DimensionValue}]
      Statistic: Maximum
      Period: 180
      EvaluationPeriods: !Ref SweepIntervalMinutes
      DatapointsToAlarm: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 4
      TreatMissingData: notBreaching
      AlarmActions: [!Ref TopicArn]

  NoCompleteSweep:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${Name} no complete sweep
      AlarmDescription: >-
        Some owner has not been read for too long. Read the saved queries 'errors' and 'unknown owners'. If
        sweeps only run out of time, raise CallsPerSecond.
      Metrics:
        - Id: age
          ReturnData: false
          MetricStat:
            Metric:
              Namespace: undrift
              MetricName: SweepAge
              Dimensions: [{Name: !Ref Dimension, Value: !Ref DimensionValue}]
            Period: 300
            Stat: Minimum
        # Any age up to FullSweepMinutes is as planned.
        - {Id: overdue, Expression: !Sub "IF(age > ${FullSweepMinutes} * 60, age, 0)"}
      EvaluationPeriods: !Ref SweepIntervalMinutes
      ComparisonOperator: GreaterThanThreshold
      Threshold: !Ref MaxSweepAgeSeconds
      TreatMissingData: breaching
      AlarmActions: [!Ref TopicArn]

  # One healthy cluster keeps the alarm above quiet. A stack with one cluster never has this metric.
  ClusterBehind:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${Name} cluster behind
      AlarmDescription: >-
        In one of the stack's clusters some owner has not been read for too long. undrift status --all-clusters
        shows which cluster, and the saved queries 'errors' and 'unknown owners' give the cause.
      Metrics:
        - Id: age
          ReturnData: false
          MetricStat:
            Metric:
              Namespace: undrift
              MetricName: SweepAge
              Dimensions: [{Name: Stack, Value: !Ref Name}]
            Period: 180
            Stat: Maximum
        # With gaps, CloudWatch would look further back at times, and the alarm could fire again after it cleared.
        - {Id: filled, ReturnData: false, Expression: "FILL(age, 0)"}
        # It is four intervals late, as the alarm above would be.
        - {Id: earlier, ReturnData: false, Expression: !Sub "filled - ${SweepIntervalMinutes} * 240"}
        - {Id: overdue, Expression: !Sub "IF(earlier > ${FullSweepMinutes} * 60, earlier, 0)"}
      EvaluationPeriods: !Ref SweepIntervalMinutes
      DatapointsToAlarm: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: !Ref MaxSweepAgeSeconds
      TreatMissingData: notBreaching
      AlarmActions: [!Ref TopicArn]

  DeadLetters:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${Name} dead letters
      AlarmDescription: >-
        An event did not reach undrift, an event or a cluster's tick failed three times, or an email could not be
        sent. Sweeps still find the drift. Each message says why it is there, or names its cluster. Correct that,
        then purge the queue.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !Ref QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref TopicArn]

  UndeliveredNotifications:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${Name} undelivered notifications
      AlarmDescription: >-
        Notifications keep failing, and wait in the table. The saved query 'errors' gives the cluster and the cause.
      Namespace: undrift
      MetricName: UndeliveredNotificationsStreak
      Dimensions: [{Name: !Ref Dimension, Value: !Ref DimensionValue}]
      Statistic: Maximum
      Period: 180
      EvaluationPeriods: !Ref SweepIntervalMinutes
      DatapointsToAlarm: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 4
      TreatMissingData: notBreaching
      AlarmActions: [!Ref TopicArn]

  OpenBreakers:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${Name} open breaker
      AlarmDescription: >-
        Something keeps undoing a repair, so undrift has stopped making it. The finding names the other writer, and
        undrift status --all-clusters shows which cluster.
      Namespace: undrift
      MetricName: OpenBreakers
      Dimensions: [{Name: !Ref Dimension, Value: !Ref DimensionValue}]
      Statistic: Maximum
      Period: 180
      EvaluationPeriods: !Ref SweepIntervalMinutes
      DatapointsToAlarm: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref TopicArn]

  MassDriftStop:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${Name} mass-drift stop
      AlarmDescription: >-
        Many owners have drift that no change explains, so undrift has stopped repairing such drift. undrift status
        --all-clusters shows which cluster. If its findings are right, invoke the function with {"action": "resume",
        "by": "YOU", "cluster": "NAME"}.
      Namespace: undrift
      MetricName: MassDriftStop
      Dimensions: [{Name: !Ref Dimension, Value: !Ref DimensionValue}]
      Statistic: Maximum
      Period: 180
      EvaluationPeriods: !Ref SweepIntervalMinutes
      DatapointsToAlarm: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref TopicArn]

  BadPolicy:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${Name} bad policy
      AlarmDescription: >-
        A cluster's ConfigMap undrift/policy is invalid, unreadable or gone. undrift repairs nothing there until
        that is corrected. The saved queries 'needs a person' and 'unknown owners' give the cluster and the cause.
      Namespace: undrift
      MetricName: BadPolicy
      Dimensions: [{Name: !Ref Dimension, Value: !Ref DimensionValue}]
      Statistic: Maximum
      Period: 180
      EvaluationPeriods: !Ref SweepIntervalMinutes
      DatapointsToAlarm: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref TopicArn]

  ExpiringHolds:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${Name} hold near expiry
      AlarmDescription: >-
        A hold is about to end. Set it again, or put the held changes in the Kubernetes manifest. undrift status
        --all-clusters shows which cluster.
      Namespace: undrift
      MetricName: ExpiringHolds
      Dimensions: [{Name: !Ref Dimension, Value: !Ref DimensionValue}]
      Statistic: Maximum
      Period: 180
      EvaluationPeriods: !Ref SweepIntervalMinutes
      DatapointsToAlarm: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref TopicArn]

  ExpiredHolds:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${Name} expired hold
      AlarmDescription: >-
        A hold has ended while a traffic move still stands, and undrift does not fail traffic back by itself. Put
        the values in the Kubernetes manifest, or release the hold. undrift status --all-clusters shows which
        cluster.
      Namespace: undrift
      MetricName: ExpiredHolds
      Dimensions: [{Name: !Ref Dimension, Value: !Ref DimensionValue}]
      Statistic: Maximum
      Period: 180
      EvaluationPeriods: !Ref SweepIntervalMinutes
      DatapointsToAlarm: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref TopicArn]

  KeptMoves:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${Name} kept traffic move
      AlarmDescription: >-
        undrift is leaving a traffic move in place: it was repeated or is old, or going back leads nowhere. Put the
        values in the Kubernetes manifest, or run undrift release. undrift status --all-clusters shows which
        cluster.
      Namespace: undrift
      MetricName: KeptMoves
      Dimensions: [{Name: !Ref Dimension, Value: !Ref DimensionValue}]
      Statistic: Maximum
      Period: 180
      EvaluationPeriods: !Ref SweepIntervalMinutes
      DatapointsToAlarm: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref TopicArn]

  ChangesQuery:
    Type: AWS::Logs::QueryDefinition
    Properties:
      Name: !Sub ${Name}/who changed what
      LogGroupNames: [!Ref LogGroupName]
      QueryString: |
        filter message = "finding" and ispresent(resource)
        | stats earliest(@timestamp) as first_seen, latest(outcome) as last_outcome by cluster, actor, operation, owner, resource
        | sort first_seen desc

  AttentionQuery:
    Type: AWS::Logs::QueryDefinition
    Properties:
      Name: !Sub ${Name}/needs a person
      LogGroupNames: [!Ref LogGroupName]
      QueryString: |
        filter message = "finding" and outcome in ["failed", "reported", "replaced", "held"]
        | stats latest(@timestamp) as last_seen, latest(reason) as why by cluster, owner, outcome, rule
        | sort last_seen desc

  UnknownQuery:
    Type: AWS::Logs::QueryDefinition
    Properties:
      Name: !Sub ${Name}/unknown owners
      LogGroupNames: [!Ref LogGroupName]
      QueryString: |
        filter message = "finding" and outcome = "unknown"
        | stats count(*) as looks, latest(reason) as why by cluster, owner
        | sort looks desc

  # With several clusters, a line that is not a finding has its cluster in its span.
  WritesQuery:
    Type: AWS::Logs::QueryDefinition
    Properties:
      Name: !Sub ${Name}/writes
      LogGroupNames: [!Ref LogGroupName]
      QueryString: |
        filter message = "writing"
        | fields @timestamp, span.cluster, owner, step
        | sort @timestamp desc

  ErrorsQuery:
    Type: AWS::Logs::QueryDefinition
    Properties:
      Name: !Sub ${Name}/errors
      LogGroupNames: [!Ref LogGroupName]
      QueryString: |
        filter level = "ERROR" or @message like /Status: (timeout|error)/
        | fields @timestamp, span.cluster, @message
        | sort @timestamp desc

  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Properties:
      # Dashboards are global.
      DashboardName: !Sub ${Name}-${AWS::Region}
      DashboardBody: !Sub |
        {"widgets": [
          {"type": "alarm", "x": 0, "y": 0, "width": 24, "height": 3, "properties": {"title": "Alarms", "alarms": [
            "${FailedRepairs.Arn}", "${UnknownOwners.Arn}", "${NoCompleteSweep.Arn}",
            "${DeadLetters.Arn}", "${UndeliveredNotifications.Arn}", "${OpenBreakers.Arn}",
            "${MassDriftStop.Arn}", "${BadPolicy.Arn}", "${ExpiringHolds.Arn}",
            "${ExpiredHolds.Arn}", "${KeptMoves.Arn}", "${ClusterBehind.Arn}"
          ]}},
          {"type": "metric", "x": 0, "y": 3, "width": 8, "height": 6, "properties": {
            "title": "Findings by outcome", "region": "${AWS::Region}", "period": 300, "stat": "Sum",
            "metrics": [
              [{"id": "found", "expression": "SEARCH('{undrift,${Dimension},Outcome} MetricName=\"Findings\" ${Dimension}=\"${DimensionValue}\"', 'Sum', 300)"}]
            ]}},
          {"type": "log", "x": 8, "y": 3, "width": 8, "height": 6, "properties": {
            "title": "Repairs by cluster and class", "region": "${AWS::Region}", "view": "table",
            "query": "SOURCE '${LogGroupName}' | filter message = \"finding\" and outcome = \"repaired\" | stats count(*) as repairs by cluster, class | sort repairs desc"}},
          {"type": "metric", "x": 16, "y": 3, "width": 8, "height": 6, "properties": {
            "title": "Seconds from a change to its event, and to its repair", "region": "${AWS::Region}", "period": 300, "stat": "p50",
            "metrics": [
              ["undrift", "EventLag", "${Dimension}", "${DimensionValue}"],
              ["undrift", "TimeToRepair", "${Dimension}", "${DimensionValue}"],
              ["undrift", "TimeToRepair", "${Dimension}", "${DimensionValue}", {"stat": "Maximum"}]
            ]}},
          {"type": "metric", "x": 0, "y": 9, "width": 8, "height": 6, "properties": {
            "title": "Longest time that an owner has not been read, in seconds", "region": "${AWS::Region}", "period": 300, "stat": "Maximum",
            "metrics": [
              ["undrift", "SweepAge", "${Dimension}", "${DimensionValue}"]
            ]}},
          {"type": "metric", "x": 8, "y": 9, "width": 8, "height": 6, "properties": {
            "title": "Not read, not sent, not handled", "region": "${AWS::Region}", "period": 300, "stat": "Maximum",
            "metrics": [
              ["undrift", "UnknownOwners", "${Dimension}", "${DimensionValue}"],
              ["undrift", "UndeliveredNotifications", "${Dimension}", "${DimensionValue}"],
              ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${QueueName}"]
            ]}},
          {"type": "metric", "x": 16, "y": 9, "width": 8, "height": 6, "properties": {
            "title": "Invocations", "region": "${AWS::Region}", "period": 300, "stat": "Sum",
            "metrics": [
              ["AWS/Lambda", "Invocations", "FunctionName", "${FunctionName}"],
              ["AWS/Lambda", "Errors", "FunctionName", "${FunctionName}"],
              ["AWS/Lambda", "Throttles", "FunctionName", "${FunctionName}"]
            ]}},
          {"type": "log", "x": 0, "y": 15, "width": 24, "height": 9, "properties": {
            "title": "Latest findings", "region": "${AWS::Region}", "view": "table",
            "query": "SOURCE '${LogGroupName}' | filter message = \"finding\" | fields @timestamp, cluster, outcome, owner, resource, actor, rule, reason | sort @timestamp desc | limit 100"}}
        ]}

Outputs:
  DashboardUrl:
    Value: !Sub https://${AWS::Region}.console.aws.amazon.com/cloudwatch/home?region=${AWS::Region}#dashboards/dashboard/${Dashboard}

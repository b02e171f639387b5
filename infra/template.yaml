AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: undrift puts VPC Lattice and Global Accelerator resources back to what an EKS cluster declares.

Parameters:
  ClusterName:
    Type: String
    Description: The EKS cluster, in this account and Region. Its authentication mode must be API or API_AND_CONFIG_MAP.
    AllowedPattern: "[0-9A-Za-z][A-Za-z0-9_-]{0,99}"
    ConstraintDescription: must be the name of an EKS cluster, not its ARN
  AdditionalClusters:
    Type: String
    Description: >-
      Up to 15 more EKS clusters of this account and Region, separated by commas. Each is in audit mode, unless it is
      written NAME:enforce and Mode is enforce. To take one out leave its place empty, as in blue,,red.
    AllowedPattern: "([0-9A-Za-z][A-Za-z0-9_-]{0,99}(:(audit|enforce))?)?(,([0-9A-Za-z][A-Za-z0-9_-]{0,99}(:(audit|enforce))?)?){0,14}"
    ConstraintDescription: must be up to 15 of NAME, NAME:audit or NAME:enforce, separated by commas without spaces
    Default: ""
  ConcurrentTicks:
    Type: Number
    Description: How many clusters may sweep at the same time. They share CallsPerSecond.
    MinValue: 2
    MaxValue: 16
    Default: 4
  Mode:
    Type: String
    Description: In audit mode undrift only reports, and its role cannot write. In enforce mode it also repairs.
    AllowedValues: [audit, enforce]
    Default: audit
  SweepMode:
    Type: String
    Description: Set to audit to keep sweeps to reporting while events still repair. It never goes above Mode.
    AllowedValues: [audit, enforce]
    Default: enforce
  ControllerRoleArns:
    Type: String
    Description: >-
      The IAM roles of the controllers, separated by commas. Their writes are not hand changes.
      Required in enforce mode.
    AllowedPattern: '(arn:[a-z-]+:iam::\d{12}:role/[\w+=.@/-]+(,arn:[a-z-]+:iam::\d{12}:role/[\w+=.@/-]+)*)?'
    # They go into the rules' patterns, which may have 2,048 characters.
    MaxLength: 1400
    ConstraintDescription: must be ARNs of IAM roles, separated by commas without spaces, in 1,400 characters at most
    Default: ""
  BreakGlassRoleArns:
    Type: String
    Description: A change by one of these IAM roles, separated by commas, sets a hold. * stands for any text.
    AllowedPattern: '(arn:[a-z-]+:iam::(\d{12}|\*):role/[\w+=.@/*-]+(,arn:[a-z-]+:iam::(\d{12}|\*):role/[\w+=.@/*-]+)*)?'
    ConstraintDescription: must be ARNs of IAM roles, separated by commas without spaces
    Default: ""
  BreakGlassHoldMinutes:
    Type: String
    Description: How long such a hold lasts.
    AllowedPattern: "[1-9][0-9]{0,3}"
    ConstraintDescription: must be a whole number from 1 to 9999
    Default: "240"
  ControllerClusterName:
    Type: String
    Description: The cluster's name in the Gateway API controller's tags. If empty, it comes from its Deployment or EKS.
    Default: ""
  ControllerNamespace:
    Type: String
    Description: The namespace of the Gateway API controller's Deployment. Needed only if there are several that differ.
    AllowedPattern: "([a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?)?"
    ConstraintDescription: must be the name of a Kubernetes namespace
    Default: ""
  SweepIntervalMinutes:
    Type: String
    Description: The time between two ticks. Each repairs what no event told of, and reads a share of the owners.
    # The alarms look back over five of these, and CloudWatch allows them a day.
    AllowedPattern: "[1-9][0-9]?|1[0-9]{2}|2[0-3][0-9]|240"
    ConstraintDescription: must be a whole number from 1 to 240
    Default: "5"
  FullSweepMinutes:
    Type: String
    Description: Ticks read every owner within this time. At twice SweepIntervalMinutes or less, each tick reads them all.
    AllowedPattern: "[1-9][0-9]{0,2}|1[0-3][0-9]{2}|14[0-3][0-9]|1440"
    ConstraintDescription: must be a whole number from 1 to 1440
    Default: "60"
  MaxSweepAgeSeconds:
    Type: Number
    Description: An alarm fires when an owner has not been read for longer than both this and FullSweepMinutes.
    MinValue: 60
    Default: 3600
  CallsPerSecond:
    Type: String
    Description: The cap on a sweep's AWS calls. A repair on an event does not wait for it.
    AllowedPattern: "[1-9][0-9]{0,3}"
    ConstraintDescription: must be a whole number from 1 to 9999
    Default: "20"
  MemoryMegabytes:
    Type: Number
    Description: The function's memory. Lambda gives processor time, and charges, in proportion to it.
    MinValue: 128
    MaxValue: 10240
    Default: 256
  SettlingSeconds:
    Type: String
    Description: How long a loosening of access, or a removal, must have stood before a rebuilt service follows it.
    AllowedPattern: "[0-9]{1,7}"
    ConstraintDescription: must be a whole number of seconds
    Default: "600"
  ControllerWaitSeconds:
    Type: String
    Description: How long the Load Balancer Controller has to do what undrift woke it for, before that counts as failed.
    AllowedPattern: "[0-9]{1,7}"
    ConstraintDescription: must be a whole number of seconds
    Default: "600"
  ClearStandaloneAssociations:
    Type: String
    Description: Whether a standalone service also loses the associations that predate undrift or are another account's.
    AllowedValues: ["true", "false"]
    Default: "false"
  AllowLogDestinationWrites:
    Type: String
    Description: >-
      In enforce mode, grants what Lattice needs to deliver access logs to a destination. That includes writing any
      bucket policy and any CloudWatch Logs resource policy. Without it, the repair of an access log can fail.
    AllowedValues: ["true", "false"]
    Default: "false"
  AllowResourceShareWrites:
    Type: String
    Description: >-
      In enforce mode, lets undrift put a rebuilt service or service network back in its RAM shares.
      The role can then add to any resource share of the account, and write Lattice resource policies.
    AllowedValues: ["true", "false"]
    Default: "false"
  WatchLoadBalancers:
    Type: String
    Description: >-
      Whether undrift also watches the Load Balancer Controller's ALBs and NLBs. It has that controller put back a hand
      change, and itself only reads them. It needs that controller's role in ControllerRoleArns.
    AllowedValues: ["true", "false"]
    Default: "false"
  AuditStacks:
    Type: String
    Description: >-
      The CloudFormation stacks whose drift is reported, by name and separated by commas. * stands for any text.
      If empty, none is.
    AllowedPattern: "([A-Za-z0-9*-]+(,[A-Za-z0-9*-]+)*)?"
    ConstraintDescription: must be names of stacks, separated by commas without spaces
    Default: ""
  StackAuditMinutes:
    Type: String
    Description: The time between two runs of drift detection on all those stacks.
    AllowedPattern: "[1-9][0-9]{0,4}"
    ConstraintDescription: must be a whole number from 1 to 99999
    Default: "60"
  StackAuditPolicyArn:
    Type: String
    Description: >-
      A managed policy that lets the role read those stacks' resources, which drift detection does in its name.
      Lattice and Global Accelerator need none.
    AllowedPattern: '(arn:[a-z-]+:iam::(\d{12}|aws):policy/[\w+=,.@/-]+)?'
    ConstraintDescription: must be the ARN of a managed IAM policy
    Default: ""
  AuditKarpenter:
    Type: String
    Description: Whether sweeps report the nodes that Karpenter has marked as drifted. It needs rbac-karpenter.yaml.
    AllowedValues: ["true", "false"]
    Default: "false"
  KarpenterStuckMinutes:
    Type: String
    Description: How long a node's drift may stand with no progress before it is an incident.
    AllowedPattern: "[1-9][0-9]{0,4}"
    ConstraintDescription: must be a whole number from 1 to 99999
    Default: "60"
  NotificationEmail:
    Type: String
    Description: An address to subscribe to the incidents and alarms. It gets a request to confirm.
    AllowedPattern: '([^@\s]+@[^@\s]+)?'
    ConstraintDescription: must be one email address
    Default: ""
  NotificationTopicArn:
    Type: String
    Description: An SNS topic of this Region for the incidents and alarms, in place of a new one.
    AllowedPattern: '(arn:[a-z-]+:sns:[a-z0-9-]+:\d{12}:[\w-]+)?'
    ConstraintDescription: must be the ARN of an SNS topic that is not FIFO
    Default: ""
  FindingsBusName:
    Type: String
    Description: The event bus, in this account and Region, that gets an event for each finding.
    AllowedPattern: '[\w.-]{1,256}'
    ConstraintDescription: must be the name of an event bus, not its ARN
    Default: default
  Architecture:
    Type: String
    AllowedValues: [x86_64, arm64]
    Default: x86_64
  SubnetIds:
    Type: String
    Description: Private subnets to run in, separated by commas, if the cluster's endpoint is not open to Lambda.
    AllowedPattern: "(subnet-[0-9a-f]+(,subnet-[0-9a-f]+)*)?"
    ConstraintDescription: must be ids of subnets, separated by commas without spaces
    Default: ""
  SecurityGroupIds:
    Type: String
    Description: The function's security groups in those subnets. The cluster's endpoint must admit them on port 443.
    AllowedPattern: "(sg-[0-9a-f]+(,sg-[0-9a-f]+)*)?"
    ConstraintDescription: must be ids of security groups, separated by commas without spaces
    Default: ""
  KeepVpcPermissions:
    Type: String
    Description: >-
      Set it to true when you clear SubnetIds, as make deploy does. Lambda deletes the function's network interfaces
      some minutes later, with the function's role.
    AllowedValues: ["true", "false"]
    Default: "false"
  AcceleratorForwarder:
    Type: String
    Description: >-
      Whether make deploy adds forwarder.yaml in us-west-2. With auto it does once the cluster has a GlobalAccelerator.
      Without it, an accelerator's repair waits for the next tick.
    AllowedValues: [auto, "true", "false"]
    Default: auto
  CreateTrail:
    Type: String
    Description: Creates a trail of write events in all Regions. Without some trail, a repair waits for the next tick.
    AllowedValues: ["true", "false"]
    Default: "false"
  ExistingTableName:
    Type: String
    Description: The table that an earlier stack for this cluster left behind, to go on with its journal and holds.
    AllowedPattern: '([\w.-]{3,255})?'
    ConstraintDescription: must be the name of a DynamoDB table
    Default: ""
  HistoryDays:
    Type: Number
    Description: The table keeps each entry of `undrift history` for this long. A change applies to new entries.
    MinValue: 1
    MaxValue: 3660
    Default: 400
  LogRetentionDays:
    Type: Number
    AllowedValues: [1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 2192, 2557, 2922, 3288, 3653]
    Default: 90

Rules:
  EnforceModeKnowsTheControllers:
    RuleCondition: !Equals [!Ref Mode, enforce]
    Assertions:
      - Assert: !Not [!Equals [!Ref ControllerRoleArns, ""]]
        AssertDescription: Enforce mode needs ControllerRoleArns, or it would take the controllers' writes for hand changes.
  LoadBalancersNeedTheControllersRole:
    RuleCondition: !Equals [!Ref WatchLoadBalancers, "true"]
    Assertions:
      - Assert: !Not [!Equals [!Ref ControllerRoleArns, ""]]
        AssertDescription: WatchLoadBalancers needs ControllerRoleArns, or it would take the controller's writes for hand changes.
  SubnetsComeWithSecurityGroups:
    RuleCondition: !Not [!Equals [!Ref SubnetIds, ""]]
    Assertions:
      - Assert: !Not [!Equals [!Ref SecurityGroupIds, ""]]
        AssertDescription: SubnetIds needs SecurityGroupIds.

Conditions:
  Enforces: !Equals [!Ref Mode, enforce]
  WritesLogDestinations: !And [!Condition Enforces, !Equals [!Ref AllowLogDestinationWrites, "true"]]
  WritesResourceShares: !And [!Condition Enforces, !Equals [!Ref AllowResourceShareWrites, "true"]]
  WatchesLoadBalancers: !Equals [!Ref WatchLoadBalancers, "true"]
  AuditsStacks: !Not [!Equals [!Ref AuditStacks, ""]]
  ReadsStackResources: !And [!Condition AuditsStacks, !Not [!Equals [!Ref StackAuditPolicyArn, ""]]]
  SweepsEveryMinute: !Equals [!Ref SweepIntervalMinutes, "1"]
  KnowsControllers: !Not [!Equals [!Ref ControllerRoleArns, ""]]
  NeedsForwarder: !Not [!Equals [!Ref AWS::Region, us-west-2]]
  RunsInVpc: !And [!Not [!Equals [!Ref SubnetIds, ""]], !Not [!Equals [!Ref SecurityGroupIds, ""]]]
  ManagesNetworkInterfaces: !Or [!Condition RunsInVpc, !Equals [!Ref KeepVpcPermissions, "true"]]
  SendsEmail: !Not [!Equals [!Ref NotificationEmail, ""]]
  CreatesTable: !Equals [!Ref ExistingTableName, ""]
  CreatesTopic: !Equals [!Ref NotificationTopicArn, ""]
  CreatesTrail: !Equals [!Ref CreateTrail, "true"]
  HasSeveralClusters: !Not [!Equals [!Join ["", !Split [",", !Ref AdditionalClusters]], ""]]
  # A loop would need a transform, which a StackSet cannot always run. The commas pad the list to 15 places.
  HasCluster2: !Not [!Equals [!Select [0, !Split [",", !Sub "${AdditionalClusters},,,,,,,,,,,,,,"]], ""]]
  HasCluster3: !Not [!Equals [!Select [1, !Split [",", !Sub "${AdditionalClusters},,,,,,,,,,,,,,"]], ""]]
  HasCluster4: !Not [!Equals [!Select [2, !Split [",", !Sub "${AdditionalClusters},,,,,,,,,,,,,,"]], ""]]
  HasCluster5: !Not [!Equals [!Select [3, !Split [",", !Sub "${AdditionalClusters},,,,,,,,,,,,,,"]], ""]]
  HasCluster6: !Not [!Equals [!Select [4, !Split [",", !Sub "${AdditionalClusters},,,,,,,,,,,,,,"]], ""]]
  HasCluster7: !Not [!Equals [!Select [5, !Split [",", !Sub "${AdditionalClusters},,,,,,,,,,,,,,"]], ""]]
  HasCluster8: !Not [!Equals [!Select [6, !Split [",", !Sub "${AdditionalClusters},,,,,,,,,,,,,,"]], ""]]
  HasCluster9: !Not [!Equals [!Select [7, !Split [",", !Sub "${AdditionalClusters},,,,,,,,,,,,,,"]], ""]]
  HasCluster10: !Not [!Equals [!Select [8, !Split [",", !Sub "${AdditionalClusters},,,,,,,,,,,,,,"]], ""]]
  HasCluster11: !Not [!Equals [!Select [9, !Split [",", !Sub "${AdditionalClusters},,,,,,,,,,,,,,"]], ""]]
  HasCluster12: !Not [!Equals [!Select [10, !Split [",", !Sub "${AdditionalClusters},,,,,,,,,,,,,,"]], ""]]
  HasCluster13: !Not [!Equals [!Select [11, !Split [",", !Sub "${AdditionalClusters},,,,,,,,,,,,,,"]], ""]]
  HasCluster14: !Not [!Equals [!Select [12, !Split [",", !Sub "${AdditionalClusters},,,,,,,,,,,,,,"]], ""]]
  HasCluster15: !Not [!Equals [!Select [13, !Split [",", !Sub "${AdditionalClusters},,,,,,,,,,,,,,"]], ""]]
  HasCluster16: !Not [!Equals [!Select [14, !Split [",", !Sub "${AdditionalClusters},,,,,,,,,,,,,,"]], ""]]

# Each name is generated or holds the stack's, so that an account can have a stack for each of its clusters.
Resources:
  Function:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties:
        Binary: undrift-lambda
    Properties:
      Description: !Sub Watches the VPC Lattice and Global Accelerator resources of ${ClusterName}
      CodeUri: ..
      Handler: bootstrap
      Runtime: provided.al2023
      Architectures: [!Ref Architecture]
      MemorySize: !Ref MemoryMegabytes
      Timeout: 900
      Role: !GetAtt Role.Arn
      # Text leaves each line as it is. The function writes JSON itself, and its metrics must not be wrapped.
      LoggingConfig: {LogGroup: !Ref LogGroup, LogFormat: Text}
      # Empty lists, unlike none, take a function out of a VPC that it was in.
      VpcConfig:
        SubnetIds: !If [RunsInVpc, !Split [",", !Ref SubnetIds], []]
        SecurityGroupIds: !If [RunsInVpc, !Split [",", !Ref SecurityGroupIds], []]
      EventInvokeConfig:
        MaximumRetryAttempts: 2
        MaximumEventAgeInSeconds: 21600
        DestinationConfig:
          OnFailure: {Type: SQS, Destination: !GetAtt DeadLetters.Arn}
      Environment:
        Variables:
          UNDRIFT_CLUSTER: !Ref ClusterName
          UNDRIFT_ADDITIONAL_CLUSTERS: !Ref AdditionalClusters
          UNDRIFT_TICK_QUEUE_URL: !If [HasSeveralClusters, !Ref Ticks, ""]
          UNDRIFT_STACK: !Ref AWS::StackName
          UNDRIFT_TABLE: !If [CreatesTable, !Ref Table, !Ref ExistingTableName]
          UNDRIFT_ROLE_ARN: !GetAtt Role.Arn
          UNDRIFT_MODE: !Ref Mode
          UNDRIFT_SWEEP_MODE: !Ref SweepMode
          UNDRIFT_SWEEP_INTERVAL_MINUTES: !Ref SweepIntervalMinutes
          UNDRIFT_FULL_SWEEP_MINUTES: !Ref FullSweepMinutes
          UNDRIFT_HISTORY_DAYS: !Ref HistoryDays
          UNDRIFT_CONTROLLER_ROLE_ARNS: !Ref ControllerRoleArns
          UNDRIFT_CONTROLLER_CLUSTER_NAME: !Ref ControllerClusterName
          UNDRIFT_CONTROLLER_NAMESPACE: !Ref ControllerNamespace
          UNDRIFT_BREAK_GLASS_ROLE_ARNS: !Ref BreakGlassRoleArns
          UNDRIFT_BREAK_GLASS_HOLD_MINUTES: !Ref BreakGlassHoldMinutes
          UNDRIFT_CALL_RATE: !Ref CallsPerSecond
          UNDRIFT_SETTLING_SECONDS: !Ref SettlingSeconds
          UNDRIFT_CONTROLLER_WAIT_SECONDS: !Ref ControllerWaitSeconds
          UNDRIFT_CLEAR_STANDALONE: !Ref ClearStandaloneAssociations
          UNDRIFT_WATCH_LOAD_BALANCERS: !Ref WatchLoadBalancers
          UNDRIFT_AUDIT_STACKS: !Ref AuditStacks
          UNDRIFT_STACK_AUDIT_MINUTES: !Ref StackAuditMinutes
          UNDRIFT_AUDIT_KARPENTER: !Ref AuditKarpenter
          UNDRIFT_KARPENTER_STUCK_MINUTES: !Ref KarpenterStuckMinutes
          UNDRIFT_TOPIC_ARN: !If [CreatesTopic, !Ref Topic, !Ref NotificationTopicArn]
          UNDRIFT_EVENT_BUS: !Ref FindingsBusName

  # No operation is named: a rule never sees read calls, and an operation that AWS adds later must get through.
  LatticeRule:
    Type: AWS::Events::Rule
    Properties:
      Description: !Sub Hand changes to VPC Lattice, for undrift on ${ClusterName}
      EventPattern:
        source: [aws.vpc-lattice]
        detail-type: [AWS API Call via CloudTrail, AWS Service Event via CloudTrail]
        detail:
          eventSource: [vpc-lattice.amazonaws.com]
          errorCode: [{exists: false}]
          userIdentity:
            sessionContext:
              sessionIssuer:
                arn:
                  - anything-but: !Split [",", !If [KnowsControllers, !Sub "${Role.Arn},${ControllerRoleArns}", !GetAtt Role.Arn]]
                  # Root, IAM users and services have no such field.
                  - exists: false
      Targets:
        - Id: function
          Arn: !GetAtt Function.Arn
          RetryPolicy: {MaximumRetryAttempts: 185, MaximumEventAgeInSeconds: 21600}
          DeadLetterConfig: {Arn: !GetAtt DeadLetters.Arn}

  # These events arise in us-west-2, and forwarder.yaml brings them here. On the default bus, each stack
  # would also get the copies that the other stacks' forwarders send.
  AcceleratorBus:
    Type: AWS::Events::EventBus
    Condition: NeedsForwarder
    Properties:
      Name: !Sub ${AWS::StackName}-accelerator

  AcceleratorRule:
    Type: AWS::Events::Rule
    Properties:
      Description: !Sub Hand changes to Global Accelerator, for undrift on ${ClusterName}
      EventBusName: !If [NeedsForwarder, !Ref AcceleratorBus, !Ref AWS::NoValue]
      EventPattern:
        source: [aws.globalaccelerator]
        detail-type: [AWS API Call via CloudTrail, AWS Service Event via CloudTrail]
        detail:
          eventSource: [globalaccelerator.amazonaws.com]
          errorCode: [{exists: false}]
          userIdentity:
            sessionContext:
              sessionIssuer:
                arn:
                  - anything-but: !Split [",", !If [KnowsControllers, !Sub "${Role.Arn},${ControllerRoleArns}", !GetAtt Role.Arn]]
                  - exists: false
      Targets:
        - Id: function
          Arn: !GetAtt Function.Arn
          RetryPolicy: {MaximumRetryAttempts: 185, MaximumEventAgeInSeconds: 21600}
          DeadLetterConfig: {Arn: !GetAtt DeadLetters.Arn}

  # Targets come and go with pods, and tags are not watched.
  LoadBalancerRule:
    Type: AWS::Events::Rule
    Condition: WatchesLoadBalancers
    Properties:
      Description: !Sub Hand changes to load balancers, for undrift on ${ClusterName}
      EventPattern:
        source: [aws.elasticloadbalancing]
        detail:
          eventName: [{anything-but: [RegisterTargets, DeregisterTargets, AddTags, RemoveTags]}]
          errorCode: [{exists: false}]
          userIdentity:
            sessionContext:
              sessionIssuer:
                arn:
                  - anything-but: !Split [",", !Sub "${Role.Arn},${ControllerRoleArns}"]
                  - exists: false
      Targets:
        - Id: function
          Arn: !GetAtt Function.Arn
          RetryPolicy: {MaximumRetryAttempts: 185, MaximumEventAgeInSeconds: 21600}
          DeadLetterConfig: {Arn: !GetAtt DeadLetters.Arn}

  # A pattern cannot tell a group's tags, so the function drops the changes to other groups.
  SecurityGroupRule:
    Type: AWS::Events::Rule
    Condition: WatchesLoadBalancers
    Properties:
      Description: !Sub Hand changes to security groups, for undrift on ${ClusterName}
      EventPattern:
        source: [aws.ec2]
        detail:
          eventName:
            - AuthorizeSecurityGroupIngress
            - RevokeSecurityGroupIngress
            - AuthorizeSecurityGroupEgress
            - RevokeSecurityGroupEgress
            - ModifySecurityGroupRules
          errorCode: [{exists: false}]
          userIdentity:
            sessionContext:
              sessionIssuer:
                arn:
                  - anything-but: !Split [",", !Sub "${Role.Arn},${ControllerRoleArns}"]
                  - exists: false
      Targets:
        - Id: function
          Arn: !GetAtt Function.Arn
          RetryPolicy: {MaximumRetryAttempts: 185, MaximumEventAgeInSeconds: 21600}
          DeadLetterConfig: {Arn: !GetAtt DeadLetters.Arn}

  # The function adds the jitter.
  SweepRule:
    Type: AWS::Events::Rule
    # It fires as soon as it exists. So its permission comes first, and has to know its name. DependsOn cannot name the
    # other access entries, which may not exist. A tick that comes before one finds that cluster unknown, once.
    DependsOn: [AccessEntry, SweepRuleMayInvoke]
    Properties:
      # A stack's name can be too long for a rule's.
      Name: !Join ["-", [undrift-sweep, !Select [2, !Split ["/", !Ref AWS::StackId]]]]
      Description: !Sub Sweeps by undrift on ${ClusterName}
      # EventBridge refuses "1 minutes".
      ScheduleExpression: !If [SweepsEveryMinute, rate(1 minute), !Sub "rate(${SweepIntervalMinutes} minutes)"]
      Targets:
        - Id: function
          Arn: !GetAtt Function.Arn
          RetryPolicy: {MaximumRetryAttempts: 10, MaximumEventAgeInSeconds: 300}
          DeadLetterConfig: {Arn: !GetAtt DeadLetters.Arn}

  LatticeRuleMayInvoke:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref Function
      Action: lambda:InvokeFunction
      Principal: events.amazonaws.com
      SourceArn: !GetAtt LatticeRule.Arn

  AcceleratorRuleMayInvoke:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref Function
      Action: lambda:InvokeFunction
      Principal: events.amazonaws.com
      SourceArn: !GetAtt AcceleratorRule.Arn

  LoadBalancerRuleMayInvoke:
    Type: AWS::Lambda::Permission
    Condition: WatchesLoadBalancers
    Properties:
      FunctionName: !Ref Function
      Action: lambda:InvokeFunction
      Principal: events.amazonaws.com
      SourceArn: !GetAtt LoadBalancerRule.Arn

  SecurityGroupRuleMayInvoke:
    Type: AWS::Lambda::Permission
    Condition: WatchesLoadBalancers
    Properties:
      FunctionName: !Ref Function
      Action: lambda:InvokeFunction
      Principal: events.amazonaws.com
      SourceArn: !GetAtt SecurityGroupRule.Arn

  SweepRuleMayInvoke:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref Function
      Action: lambda:InvokeFunction
      Principal: events.amazonaws.com
      SourceArn: !Join
        - "-"
        - - !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/undrift-sweep
          - !Select [2, !Split ["/", !Ref AWS::StackId]]

  # With several clusters, the scheduled invocation sends a message here for each.
  Ticks:
    Type: AWS::SQS::Queue
    Condition: HasSeveralClusters
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      # Above the function's timeout. Lambda's advice of six times that is for batches that are throttled.
      VisibilityTimeout: 960
      RedrivePolicy: {deadLetterTargetArn: !GetAtt DeadLetters.Arn, maxReceiveCount: 3}
      SqsManagedSseEnabled: true

  # Lambda checks that the role may read the queue. The role's policies are inline, so they precede the function.
  TickMapping:
    Type: AWS::Lambda::EventSourceMapping
    Condition: HasSeveralClusters
    Properties:
      FunctionName: !Ref Function
      EventSourceArn: !GetAtt Ticks.Arn
      BatchSize: 1
      ScalingConfig: {MaximumConcurrency: !Ref ConcurrentTicks}

  DeadLetters:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: true

  DeadLettersPolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref DeadLetters]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: [events.amazonaws.com, sns.amazonaws.com]}
            Action: sqs:SendMessage
            Resource: !GetAtt DeadLetters.Arn
            Condition:
              ArnEquals:
                aws:SourceArn:
                  - !GetAtt LatticeRule.Arn
                  - !GetAtt AcceleratorRule.Arn
                  - !If [WatchesLoadBalancers, !GetAtt LoadBalancerRule.Arn, !Ref AWS::NoValue]
                  - !If [WatchesLoadBalancers, !GetAtt SecurityGroupRule.Arn, !Ref AWS::NoValue]
                  - !GetAtt SweepRule.Arn
                  - !If [CreatesTopic, !Ref Topic, !Ref NotificationTopicArn]

  Topic:
    Type: AWS::SNS::Topic
    Condition: CreatesTopic
    Properties:
      DisplayName: undrift

  Email:
    Type: AWS::SNS::Subscription
    Condition: SendsEmail
    Properties:
      TopicArn: !If [CreatesTopic, !Ref Topic, !Ref NotificationTopicArn]
      Protocol: email
      Endpoint: !Ref NotificationEmail
      RedrivePolicy: {deadLetterTargetArn: !GetAtt DeadLetters.Arn}

  Monitoring:
    Type: AWS::Serverless::Application
    Properties:
      Location: monitoring.yaml
      Parameters:
        Name: !Ref AWS::StackName
        Dimension: !If [HasSeveralClusters, Stack, Cluster]
        DimensionValue: !If [HasSeveralClusters, !Ref AWS::StackName, !Ref ClusterName]
        FunctionName: !Ref Function
        LogGroupName: !Ref LogGroup
        QueueName: !GetAtt DeadLetters.QueueName
        TopicArn: !If [CreatesTopic, !Ref Topic, !Ref NotificationTopicArn]
        SweepIntervalMinutes: !Ref SweepIntervalMinutes
        FullSweepMinutes: !Ref FullSweepMinutes
        MaxSweepAgeSeconds: !Ref MaxSweepAgeSeconds

  Trail:
    Type: AWS::Serverless::Application
    Condition: CreatesTrail
    Properties:
      Location: trail.yaml
      Parameters:
        # CloudTrail refuses two dashes in a row. Joining with one dash would leave two of three.
        Name: !Join ["-0", !Split ["--", !Sub "${AWS::StackName}-${AWS::Region}"]]

  LogGroup:
    Type: AWS::Logs::LogGroup
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  # It holds the only copy of what hand changes overwrote, and of the auth that a rebuilt service needs.
  Table:
    Type: AWS::DynamoDB::Table
    Condition: CreatesTable
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - {AttributeName: pk, AttributeType: S}
        - {AttributeName: sk, AttributeType: S}
      KeySchema:
        - {AttributeName: pk, KeyType: HASH}
        - {AttributeName: sk, KeyType: RANGE}
      TimeToLiveSpecification: {AttributeName: expires_at, Enabled: true}
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}

  # The group gets its rights from rbac.yaml and rbac-enforce.yaml, which are applied to the cluster.
  AccessEntry:
    Type: AWS::EKS::AccessEntry
    Properties:
      ClusterName: !Ref ClusterName
      PrincipalArn: !GetAtt Role.Arn
      KubernetesGroups: [undrift]

  AccessEntry2:
    Type: AWS::EKS::AccessEntry
    Condition: HasCluster2
    Properties:
      ClusterName: !Select [0, !Split [":", !Select [0, !Split [",", !Sub "${AdditionalClusters},,,,,,,,,,,,,,"]]]]
      PrincipalArn: !GetAtt Role.Arn
      KubernetesGroups: [undrift]
  AccessEntry3:
    Type: AWS::EKS::AccessEntry
    Condition: HasCluster3
    Properties:
      ClusterName: !Select [0, !Split [":", !Select [1, !Split [",", !Sub "${AdditionalClusters},,,,,,,,,,,,,,"]]]]
      PrincipalArn: !GetAtt Role.Arn
      KubernetesGroups: [undrift]
  AccessEntry4:
    Type: AWS::EKS::AccessEntry
    Condition: HasCluster4
    Properties:
      ClusterName: !Select [0, !Split [":", !Select [2, !Split [",", !Sub "${AdditionalClusters},,,,,,,,,,,,,,"]]]]
      PrincipalArn: !GetAtt Role.Arn
      KubernetesGroups: [undrift]
  AccessEntry5:
    Type: AWS::EKS::AccessEntry
    Condition: HasCluster5
    Properties:
      ClusterName: !Select [0, !Split [":", !Select [3, !Split [",", !Sub "${AdditionalClusters},,,,,,,,,,,,,,"]]]]
      PrincipalArn: !GetAtt Role.Arn
      KubernetesGroups: [undrift]
  AccessEntry6:
    Type: AWS::EKS::AccessEntry
    Condition: HasCluster6
    Properties:
      ClusterName: !Select [0, !Split [":", !Select [4, !Split [",", !Sub "${AdditionalClusters},,,,,,,,,,,,,,"]]]]
      PrincipalArn: !GetAtt Role.Arn
      KubernetesGroups: [undrift]
  AccessEntry7:
    Type: AWS::EKS::AccessEntry
    Condition: HasCluster7
    Properties:
      ClusterName: !Select [0, !Split [":", !Select [5, !Split [",", !Sub "${AdditionalClusters},,,,,,,,,,,,,,"]]]]
      PrincipalArn: !GetAtt Role.Arn
      KubernetesGroups: [undrift]
  AccessEntry8:
    Type: AWS::EKS::AccessEntry
    Condition: HasCluster8
    Properties:
      ClusterName: !Select [0, !Split [":", !Select [6, !Split [",", !Sub "${AdditionalClusters},,,,,,,,,,,,,,"]]]]
      PrincipalArn: !GetAtt Role.Arn
      KubernetesGroups: [undrift]
  AccessEntry9:
    Type: AWS::EKS::AccessEntry
    Condition: HasCluster9
    Properties:
      ClusterName: !Select [0, !Split [":", !Select [7, !Split [",", !Sub "${AdditionalClusters},,,,,,,,,,,,,,"]]]]
      PrincipalArn: !GetAtt Role.Arn
      KubernetesGroups: [undrift]
  AccessEntry10:
    Type: AWS::EKS::AccessEntry
    Condition: HasCluster10
    Properties:
      ClusterName: !Select [0, !Split [":", !Select [8, !Split [",", !Sub "${AdditionalClusters},,,,,,,,,,,,,,"]]]]
      PrincipalArn: !GetAtt Role.Arn
      KubernetesGroups: [undrift]
  AccessEntry11:
    Type: AWS::EKS::AccessEntry
    Condition: HasCluster11
    Properties:
      ClusterName: !Select [0, !Split [":", !Select [9, !Split [",", !Sub "${AdditionalClusters},,,,,,,,,,,,,,"]]]]
      PrincipalArn: !GetAtt Role.Arn
      KubernetesGroups: [undrift]
  AccessEntry12:
    Type: AWS::EKS::AccessEntry
    Condition: HasCluster12
    Properties:
      ClusterName: !Select [0, !Split [":", !Select [10, !Split [",", !Sub "${AdditionalClusters},,,,,,,,,,,,,,"]]]]
      PrincipalArn: !GetAtt Role.Arn
      KubernetesGroups: [undrift]
  AccessEntry13:
    Type: AWS::EKS::AccessEntry
    Condition: HasCluster13
    Properties:
      ClusterName: !Select [0, !Split [":", !Select [11, !Split [",", !Sub "${AdditionalClusters},,,,,,,,,,,,,,"]]]]
      PrincipalArn: !GetAtt Role.Arn
      KubernetesGroups: [undrift]
  AccessEntry14:
    Type: AWS::EKS::AccessEntry
    Condition: HasCluster14
    Properties:
      ClusterName: !Select [0, !Split [":", !Select [12, !Split [",", !Sub "${AdditionalClusters},,,,,,,,,,,,,,"]]]]
      PrincipalArn: !GetAtt Role.Arn
      KubernetesGroups: [undrift]
  AccessEntry15:
    Type: AWS::EKS::AccessEntry
    Condition: HasCluster15
    Properties:
      ClusterName: !Select [0, !Split [":", !Select [13, !Split [",", !Sub "${AdditionalClusters},,,,,,,,,,,,,,"]]]]
      PrincipalArn: !GetAtt Role.Arn
      KubernetesGroups: [undrift]
  AccessEntry16:
    Type: AWS::EKS::AccessEntry
    Condition: HasCluster16
    Properties:
      ClusterName: !Select [0, !Split [":", !Select [14, !Split [",", !Sub "${AdditionalClusters},,,,,,,,,,,,,,"]]]]
      PrincipalArn: !GetAtt Role.Arn
      KubernetesGroups: [undrift]

  ResponderPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Lets a responder run undrift hold, keep, release, holds, history and status.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: FindTheFunction
            Effect: Allow
            Action: cloudformation:DescribeStacks
            Resource: !Sub arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/${AWS::StackName}/*
          - Sid: AskTheFunction
            Effect: Allow
            Action: [lambda:GetFunctionConfiguration, lambda:InvokeFunction]
            Resource: !GetAtt Function.Arn
          - Sid: ReadState
            Effect: Allow
            Action: [dynamodb:GetItem, dynamodb:Query, dynamodb:Scan]
            Resource: !If
              - CreatesTable
              - !GetAtt Table.Arn
              - !Sub arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${ExistingTableName}
          - Sid: CountDeadLetters
            Effect: Allow
            Action: sqs:GetQueueAttributes
            Resource: !GetAtt DeadLetters.Arn
          - Sid: FindTheCluster
            Effect: Allow
            Action: eks:DescribeCluster
            Resource: !If
              - HasSeveralClusters
              - !Sub arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:cluster/*
              - !Sub arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:cluster/${ClusterName}

  Role:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: lambda.amazonaws.com}
            Action: sts:AssumeRole
      ManagedPolicyArns: !If [ReadsStackResources, [!Ref StackAuditPolicyArn], !Ref AWS::NoValue]
      Policies:
        - PolicyName: audit
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: KeepState
                Effect: Allow
                Action: [dynamodb:DeleteItem, dynamodb:GetItem, dynamodb:PutItem, dynamodb:Query]
                Resource: !If
                  - CreatesTable
                  - !GetAtt Table.Arn
                  - !Sub arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${ExistingTableName}
              - Sid: Log
                Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt LogGroup.Arn
              - Sid: KeepFailedInvocations
                Effect: Allow
                Action: sqs:SendMessage
                Resource: !GetAtt DeadLetters.Arn
              - !If
                - HasSeveralClusters
                - Sid: QueueTicks
                  Effect: Allow
                  Action: [sqs:DeleteMessage, sqs:GetQueueAttributes, sqs:ReceiveMessage, sqs:SendMessage]
                  Resource: !GetAtt Ticks.Arn
                - !Ref AWS::NoValue
              - Sid: TellPeople
                Effect: Allow
                Action: sns:Publish
                Resource: !If [CreatesTopic, !Ref Topic, !Ref NotificationTopicArn]
              - Sid: TellPrograms
                Effect: Allow
                Action: events:PutEvents
                Resource: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:event-bus/${FindingsBusName}
                Condition:
                  # A request has a source for each entry. ForAllValues alone would also pass one with none.
                  ForAllValues:StringEquals: {"events:source": undrift}
                  "Null": {"events:source": "false"}
              - Sid: FindTheCluster
                Effect: Allow
                Action: eks:DescribeCluster
                Resource: !If
                  - HasSeveralClusters
                  - !Sub arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:cluster/*
                  - !Sub arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:cluster/${ClusterName}
              - Sid: ReadEventHistory
                Effect: Allow
                Action: cloudtrail:LookupEvents
                Resource: "*"
              - Sid: ReadLattice
                Effect: Allow
                Action:
                  - acm:ListCertificates
                  - logs:GetLogDelivery
                  - ram:GetResourceShareAssociations
                  - tag:GetResources
                  - vpc-lattice:GetAccessLogSubscription
                  - vpc-lattice:GetAuthPolicy
                  - vpc-lattice:GetListener
                  - vpc-lattice:GetRule
                  - vpc-lattice:GetService
                  - vpc-lattice:GetServiceNetwork
                  - vpc-lattice:GetServiceNetworkServiceAssociation
                  - vpc-lattice:GetServiceNetworkVpcAssociation
                  - vpc-lattice:GetTargetGroup
                  - vpc-lattice:ListAccessLogSubscriptions
                  - vpc-lattice:ListListeners
                  - vpc-lattice:ListRules
                  - vpc-lattice:ListServiceNetworkServiceAssociations
                  - vpc-lattice:ListServiceNetworkVpcAssociations
                  - vpc-lattice:ListServiceNetworks
                  - vpc-lattice:ListServices
                  - vpc-lattice:ListTagsForResource
                  - vpc-lattice:ListTargetGroups
                  - vpc-lattice:ListTargets
                # Most of the List actions take no resource.
                Resource: "*"
              - Sid: ReadAccelerators
                Effect: Allow
                Action:
                  - elasticloadbalancing:DescribeListeners
                  - elasticloadbalancing:DescribeLoadBalancers
                  - globalaccelerator:DescribeAccelerator
                  - globalaccelerator:ListAccelerators
                  - globalaccelerator:ListEndpointGroups
                  - globalaccelerator:ListListeners
                  - globalaccelerator:ListTagsForResource
                Resource: "*"
        - !If
          - Enforces
          - PolicyName: enforce
            PolicyDocument:
              Version: "2012-10-17"
              Statement:
                # No condition on the ownership tag: the role could not put that tag back once it was stripped.
                - Sid: RepairLattice
                  Effect: Allow
                  Action:
                    - vpc-lattice:CreateAccessLogSubscription
                    - vpc-lattice:CreateListener
                    - vpc-lattice:CreateRule
                    - vpc-lattice:CreateService
                    - vpc-lattice:CreateServiceNetwork
                    - vpc-lattice:CreateServiceNetworkServiceAssociation
                    - vpc-lattice:CreateServiceNetworkVpcAssociation
                    - vpc-lattice:CreateTargetGroup
                    # Only to make a rebuilt service or network deny all requests.
                    - vpc-lattice:DeleteAuthPolicy
                    - vpc-lattice:DeleteListener
                    - vpc-lattice:DeleteRule
                    - vpc-lattice:DeleteServiceNetworkServiceAssociation
                    - vpc-lattice:DeleteServiceNetworkVpcAssociation
                    # Only for an unused duplicate that the same repair created.
                    - vpc-lattice:DeleteTargetGroup
                    - vpc-lattice:DeregisterTargets
                    - vpc-lattice:PutAuthPolicy
                    - vpc-lattice:RegisterTargets
                    - vpc-lattice:TagResource
                    - vpc-lattice:UntagResource
                    - vpc-lattice:UpdateAccessLogSubscription
                    - vpc-lattice:UpdateListener
                    # Also authorizes BatchUpdateRule.
                    - vpc-lattice:UpdateRule
                    - vpc-lattice:UpdateService
                    - vpc-lattice:UpdateServiceNetwork
                    - vpc-lattice:UpdateServiceNetworkVpcAssociation
                    - vpc-lattice:UpdateTargetGroup
                  # Any account, since a service may join a network that another one shares.
                  Resource: !Sub arn:${AWS::Partition}:vpc-lattice:${AWS::Region}:*:*
                - Sid: RepairAccelerators
                  Effect: Allow
                  Action:
                    - globalaccelerator:AddEndpoints
                    - globalaccelerator:CreateEndpointGroup
                    - globalaccelerator:CreateListener
                    - globalaccelerator:DeleteEndpointGroup
                    - globalaccelerator:DeleteListener
                    - globalaccelerator:RemoveEndpoints
                    - globalaccelerator:TagResource
                    - globalaccelerator:UntagResource
                    - globalaccelerator:UpdateAccelerator
                    - globalaccelerator:UpdateEndpointGroup
                    - globalaccelerator:UpdateListener
                  Resource: !Sub arn:${AWS::Partition}:globalaccelerator::${AWS::AccountId}:accelerator/*
                # An update has to name the attachment of each endpoint that is in another account.
                - Sid: FindAttachments
                  Effect: Allow
                  Action: globalaccelerator:ListCrossAccountResources
                  Resource: "*"
                # The two services make these calls in their caller's name.
                - Sid: DependentActions
                  Effect: Allow
                  Action:
                    - acm:DescribeCertificate
                    - ec2:DescribeAddresses
                    - ec2:DescribeInstances
                    - ec2:DescribeInternetGateways
                    - ec2:DescribeRegions
                    - ec2:DescribeSecurityGroups
                    - ec2:DescribeSubnets
                    - ec2:DescribeVpcs
                    - logs:CreateLogDelivery
                    - logs:DeleteLogDelivery
                    - logs:DescribeLogGroups
                    - logs:DescribeResourcePolicies
                    - logs:ListLogDeliveries
                    - logs:UpdateLogDelivery
                  Resource: "*"
                - Sid: RecreateServiceLinkedRole
                  Effect: Allow
                  Action: iam:CreateServiceLinkedRole
                  Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/aws-service-role/vpc-lattice.amazonaws.com/*
                  Condition:
                    StringEquals: {"iam:AWSServiceName": vpc-lattice.amazonaws.com}
          - !Ref AWS::NoValue
        - !If
          - WritesLogDestinations
          - PolicyName: log-destinations
            PolicyDocument:
              Version: "2012-10-17"
              Statement:
                - Sid: OpenDestinationsToLogDelivery
                  Effect: Allow
                  Action:
                    - firehose:TagDeliveryStream
                    - logs:PutResourcePolicy
                    - s3:GetBucketPolicy
                    - s3:PutBucketPolicy
                  Resource: "*"
                - Sid: DeliverToFirehose
                  Effect: Allow
                  Action: iam:CreateServiceLinkedRole
                  Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/aws-service-role/delivery.logs.amazonaws.com/*
                  Condition:
                    StringEquals: {"iam:AWSServiceName": delivery.logs.amazonaws.com}
          - !Ref AWS::NoValue
        - !If
          - WritesResourceShares
          - PolicyName: resource-shares
            PolicyDocument:
              Version: "2012-10-17"
              Statement:
                - Sid: RejoinShares
                  Effect: Allow
                  Action: ram:AssociateResourceShare
                  Resource: !Sub arn:${AWS::Partition}:ram:${AWS::Region}:${AWS::AccountId}:resource-share/*
                # RAM shares a resource by giving it a policy, in its caller's name.
                - Sid: LetRamAttachItsPolicy
                  Effect: Allow
                  Action: vpc-lattice:PutResourcePolicy
                  Resource:
                    - !Sub arn:${AWS::Partition}:vpc-lattice:${AWS::Region}:${AWS::AccountId}:service/*
                    - !Sub arn:${AWS::Partition}:vpc-lattice:${AWS::Region}:${AWS::AccountId}:servicenetwork/*
          - !Ref AWS::NoValue
        - !If
          - WatchesLoadBalancers
          - PolicyName: load-balancers
            PolicyDocument:
              Version: "2012-10-17"
              Statement:
                # Enforce mode needs no more, since the controller does the writing. None of these takes a resource.
                - Sid: ReadLoadBalancers
                  Effect: Allow
                  Action:
                    - ec2:DescribeSecurityGroups
                    - elasticloadbalancing:DescribeListenerAttributes
                    - elasticloadbalancing:DescribeListenerCertificates
                    - elasticloadbalancing:DescribeLoadBalancerAttributes
                    - elasticloadbalancing:DescribeRules
                    - elasticloadbalancing:DescribeTags
                    - elasticloadbalancing:DescribeTargetGroupAttributes
                    - elasticloadbalancing:DescribeTargetGroups
                    - elasticloadbalancing:DescribeTargetHealth
                  Resource: "*"
          - !Ref AWS::NoValue
        - !If
          - AuditsStacks
          - PolicyName: stack-audit
            PolicyDocument:
              Version: "2012-10-17"
              Statement:
                - Sid: DetectDrift
                  Effect: Allow
                  Action:
                    - cloudformation:BatchDescribeTypeConfigurations
                    - cloudformation:DescribeStackDriftDetectionStatus
                    - cloudformation:DescribeStackResourceDrifts
                    - cloudformation:DescribeStackResources
                    - cloudformation:DescribeStacks
                    - cloudformation:DetectStackDrift
                    - cloudformation:DetectStackResourceDrift
                    - cloudformation:ListStackResources
                    - cloudformation:ListStacks
                  Resource: "*"
                # Detection reads in its caller's name, with some calls that undrift itself does not make.
                - Sid: LetDetectionRead
                  Effect: Allow
                  Action:
                    - globalaccelerator:DescribeAcceleratorAttributes
                    - globalaccelerator:DescribeEndpointGroup
                    - globalaccelerator:DescribeListener
                    - vpc-lattice:GetResourcePolicy
                  Resource: "*"
          - !Ref AWS::NoValue
        - !If
          - ManagesNetworkInterfaces
          - PolicyName: vpc
            PolicyDocument:
              Version: "2012-10-17"
              Statement:
                - Sid: FindNetworkInterfaces
                  Effect: Allow
                  Action: [ec2:DescribeNetworkInterfaces, ec2:DescribeSubnets]
                  Resource: "*"
                # For Lambda itself: only the calls of the function's code carry this key.
                - Sid: ManageNetworkInterfaces
                  Effect: Allow
                  Action:
                    - ec2:AssignPrivateIpAddresses
                    - ec2:CreateNetworkInterface
                    - ec2:DeleteNetworkInterface
                    - ec2:UnassignPrivateIpAddresses
                  Resource: "*"
                  Condition:
                    "Null": {"lambda:SourceFunctionArn": "true"}
          - !Ref AWS::NoValue

Outputs:
  FunctionName:
    Description: 'Invoke it with {"action": "sweep"} to check everything at once.'
    Value: !Ref Function
  RoleArn:
    Description: The role that makes undrift's calls, as CloudTrail shows it.
    Value: !GetAtt Role.Arn
  ResponderPolicyArn:
    Description: Attach it to the roles of those on call, so that they can hold, keep and release.
    Value: !Ref ResponderPolicy
  TableName:
    Description: The journal and the rest of undrift's state. It outlives the stack.
    Value: !If [CreatesTable, !Ref Table, !Ref ExistingTableName]
  LogGroupName:
    Description: The function's log. It outlives the stack.
    Value: !Ref LogGroup
  TopicArn:
    Description: Subscribe to it for incidents and alarms.
    Value: !If [CreatesTopic, !Ref Topic, !Ref NotificationTopicArn]
  DeadLetterQueueUrl:
    Description: The events that could not be delivered or handled.
    Value: !Ref DeadLetters
  DashboardUrl:
    Value: !GetAtt Monitoring.Outputs.DashboardUrl
  AcceleratorForwarder:
    Condition: NeedsForwarder
    Description: Whether forwarder.yaml is to be deployed.
    Value: !Ref AcceleratorForwarder
  AcceleratorBusArn:
    Condition: NeedsForwarder
    Description: Where forwarder.yaml is to send Global Accelerator's events.
    Value: !GetAtt AcceleratorBus.Arn

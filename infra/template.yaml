AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: undrift puts VPC Lattice and Global Accelerator resources back to what an EKS cluster declares.

Parameters:
  ClusterName:
    Type: String
    Description: The EKS cluster, in this account and Region. Its authentication mode must be API or API_AND_CONFIG_MAP.
    AllowedPattern: "[0-9A-Za-z][A-Za-z0-9_-]{0,99}"
    ConstraintDescription: must be the name of an EKS cluster, not its ARN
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
    AllowedPattern: '(arn:[a-z-]+:iam::\d{12}:role/[\w+=.@/-]+(, *arn:[a-z-]+:iam::\d{12}:role/[\w+=.@/-]+)*)?'
    ConstraintDescription: must be ARNs of IAM roles, separated by commas
    Default: ""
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
    Description: The time between two checks of everything, which catch what no event told of.
    AllowedPattern: "[1-9][0-9]{0,3}"
    ConstraintDescription: must be a whole number from 1 to 9999
    Default: "5"
  CallsPerSecond:
    Type: String
    Description: The cap on a sweep's AWS calls. A repair on an event does not wait for it.
    AllowedPattern: "[1-9][0-9]{0,3}"
    ConstraintDescription: must be a whole number from 1 to 9999
    Default: "20"
  SettlingSeconds:
    Type: String
    Description: How long a loosening of access, or a removal, must have stood before a rebuilt service follows it.
    AllowedPattern: "[0-9]{1,7}"
    ConstraintDescription: must be a whole number of seconds
    Default: "600"
  ControllerWaitSeconds:
    Type: String
    Description: How long the Load Balancer Controller has to replace a deleted accelerator before that counts as failed.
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

Rules:
  EnforceModeKnowsTheControllers:
    RuleCondition: !Equals [!Ref Mode, enforce]
    Assertions:
      - Assert: !Not [!Equals [!Ref ControllerRoleArns, ""]]
        AssertDescription: Enforce mode needs ControllerRoleArns, or it would take the controllers' writes for hand changes.

Conditions:
  Enforces: !Equals [!Ref Mode, enforce]
  WritesLogDestinations: !And [!Condition Enforces, !Equals [!Ref AllowLogDestinationWrites, "true"]]
  WritesResourceShares: !And [!Condition Enforces, !Equals [!Ref AllowResourceShareWrites, "true"]]
  SweepsEveryMinute: !Equals [!Ref SweepIntervalMinutes, "1"]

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
      Architectures: [x86_64]
      MemorySize: 512
      Timeout: 900
      Role: !GetAtt Role.Arn
      Environment:
        Variables:
          UNDRIFT_CLUSTER: !Ref ClusterName
          UNDRIFT_TABLE: !Ref Table
          UNDRIFT_ROLE_ARN: !GetAtt Role.Arn
          UNDRIFT_MODE: !Ref Mode
          UNDRIFT_SWEEP_MODE: !Ref SweepMode
          UNDRIFT_CONTROLLER_ROLE_ARNS: !Ref ControllerRoleArns
          UNDRIFT_CONTROLLER_CLUSTER_NAME: !Ref ControllerClusterName
          UNDRIFT_CONTROLLER_NAMESPACE: !Ref ControllerNamespace
          UNDRIFT_CALL_RATE: !Ref CallsPerSecond
          UNDRIFT_SETTLING_SECONDS: !Ref SettlingSeconds
          UNDRIFT_CONTROLLER_WAIT_SECONDS: !Ref ControllerWaitSeconds
          UNDRIFT_CLEAR_STANDALONE: !Ref ClearStandaloneAssociations
      Events:
        # Needs a CloudTrail trail that logs write events in this Region. A rule never sees read calls.
        LatticeChange:
          Type: EventBridgeRule
          Properties:
            Pattern:
              source: [aws.vpc-lattice]
              detail-type: [AWS API Call via CloudTrail, AWS Service Event via CloudTrail]
              detail:
                eventSource: [vpc-lattice.amazonaws.com]
                errorCode: [{exists: false}]
        # These events arise in us-west-2. In any other Region, forwarder.yaml brings them here.
        AcceleratorChange:
          Type: EventBridgeRule
          Properties:
            Pattern:
              source: [aws.globalaccelerator]
              detail-type: [AWS API Call via CloudTrail, AWS Service Event via CloudTrail]
              detail:
                eventSource: [globalaccelerator.amazonaws.com]
                errorCode: [{exists: false}]
        Sweep:
          Type: Schedule
          Properties:
            # EventBridge refuses "1 minutes".
            Schedule: !If [SweepsEveryMinute, rate(1 minute), !Sub "rate(${SweepIntervalMinutes} minutes)"]

  # It holds the only copy of what hand changes overwrote, and of the auth that a rebuilt service needs.
  Table:
    Type: AWS::DynamoDB::Table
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

  # The group gets its rights from rbac.yaml and rbac-enforce.yaml, which are applied to the cluster.
  AccessEntry:
    Type: AWS::EKS::AccessEntry
    Properties:
      ClusterName: !Ref ClusterName
      PrincipalArn: !GetAtt Role.Arn
      KubernetesGroups: [undrift]

  Role:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: lambda.amazonaws.com}
            Action: sts:AssumeRole
      ManagedPolicyArns:
        - !Sub arn:${AWS::Partition}:iam::aws:policy/service-role/AWSLambdaBasicExecutionRole
      Policies:
        - PolicyName: audit
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: KeepState
                Effect: Allow
                Action: [dynamodb:DeleteItem, dynamodb:GetItem, dynamodb:PutItem, dynamodb:Query]
                Resource: !GetAtt Table.Arn
              - Sid: FindTheCluster
                Effect: Allow
                Action: eks:DescribeCluster
                Resource: !Sub arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:cluster/${ClusterName}
              - Sid: ReadLattice
                Effect: Allow
                Action:
                  - acm:ListCertificates
                  - logs:GetLogDelivery
                  - ram:GetResourceShareAssociations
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
                    - globalaccelerator:CreateEndpointGroup
                    - globalaccelerator:CreateListener
                    - globalaccelerator:DeleteEndpointGroup
                    - globalaccelerator:DeleteListener
                    - globalaccelerator:TagResource
                    - globalaccelerator:UntagResource
                    - globalaccelerator:UpdateAccelerator
                    - globalaccelerator:UpdateEndpointGroup
                    - globalaccelerator:UpdateListener
                  Resource: !Sub arn:${AWS::Partition}:globalaccelerator::${AWS::AccountId}:accelerator/*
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
                    - logs:DescribeLogGroups
                    - logs:DescribeResourcePolicies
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

Outputs:
  FunctionName:
    Description: 'Invoke it with {"action": "sweep"} to check everything at once.'
    Value: !Ref Function
  RoleArn:
    Description: The role that makes undrift's calls, as CloudTrail shows it.
    Value: !GetAtt Role.Arn
  TableName:
    Description: The journal and the rest of undrift's state. It outlives the stack.
    Value: !Ref Table

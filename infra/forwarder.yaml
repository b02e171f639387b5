AWSTemplateFormatVersion: "2010-09-09"
Description: >-
  Sends Global Accelerator's CloudTrail events, which arise only in us-west-2, to an undrift stack in another Region.
  Deploy it in us-west-2, once for each such stack.

Parameters:
  BusArn:
    Type: String
    Description: That stack's output AcceleratorBusArn.
    AllowedPattern: 'arn:[a-z-]+:events:[a-z0-9-]+:\d{12}:event-bus/[\w.-]+'
    ConstraintDescription: must be the ARN of an event bus
  TrustedRoleArns:
    Type: String
    Description: That stack's output RoleArn and its ControllerRoleArns, separated by commas. Their calls stay here.
    AllowedPattern: 'arn:[a-z-]+:iam::\d{12}:role/[\w+=.@/-]+(,arn:[a-z-]+:iam::\d{12}:role/[\w+=.@/-]+)*'
    ConstraintDescription: must be ARNs of IAM roles, separated by commas without spaces
  NotificationEmail:
    Type: String
    Description: An address to subscribe to this stack's alarm.
    Default: ""

Rules:
  RunsWhereTheEventsArise:
    Assertions:
      - Assert: !Equals [!Ref AWS::Region, us-west-2]
        AssertDescription: Deploy this stack in us-west-2, the only Region with Global Accelerator's events.

Conditions:
  SendsEmail: !Not [!Equals [!Ref NotificationEmail, ""]]

Resources:
  AcceleratorRule:
    Type: AWS::Events::Rule
    Properties:
      Description: Forwards hand changes to Global Accelerator to undrift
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
                  - anything-but: !Split [",", !Ref TrustedRoleArns]
                  # Root, IAM users and services have no such field.
                  - exists: false
      Targets:
        # EventBridge refuses a RetryPolicy for a bus. Its own is 185 tries in 24 hours.
        - Id: home-bus
          Arn: !Ref BusArn
          RoleArn: !GetAtt Role.Arn
          DeadLetterConfig: {Arn: !GetAtt DeadLetters.Arn}

  Role:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: events.amazonaws.com}
            Action: sts:AssumeRole
      Policies:
        - PolicyName: forward
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: events:PutEvents
                Resource: !Ref BusArn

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
            Principal: {Service: events.amazonaws.com}
            Action: sqs:SendMessage
            Resource: !GetAtt DeadLetters.Arn
            Condition:
              ArnEquals: {"aws:SourceArn": !GetAtt AcceleratorRule.Arn}

  # An alarm can notify only a topic of its own Region.
  Topic:
    Type: AWS::SNS::Topic
    Properties:
      DisplayName: undrift

  Email:
    Type: AWS::SNS::Subscription
    Condition: SendsEmail
    Properties:
      TopicArn: !Ref Topic
      Protocol: email
      Endpoint: !Ref NotificationEmail

  DeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName} dead letters
      AlarmDescription: >-
        Global Accelerator events did not reach undrift's Region, so only sweeps find that drift. Each message's
        ERROR_MESSAGE attribute says why. Correct that, then purge the queue.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt DeadLetters.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Topic]

Outputs:
  TopicArn:
    Description: Subscribe to it for this stack's alarm.
    Value: !Ref Topic
  DeadLetterQueueUrl:
    Description: The events that could not be forwarded.
    Value: !Ref DeadLetters

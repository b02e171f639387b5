AWSTemplateFormatVersion: "2010-09-09"
Description: >-
  Sends Global Accelerator's CloudTrail events, which arise only in us-west-2, to the Region where undrift runs.
  Deploy it in us-west-2, once for each such Region. An undrift in us-west-2 does not need it.

Parameters:
  HomeRegion:
    Type: String
    Description: The Region of the cluster and of the undrift stack.
    AllowedPattern: "[a-z]{2}(-[a-z]+)+-[0-9]+"
    ConstraintDescription: must be the name of a Region

Rules:
  RunsWhereTheEventsArise:
    Assertions:
      - Assert: !Equals [!Ref AWS::Region, us-west-2]
        AssertDescription: Deploy this stack in us-west-2, the only Region with Global Accelerator's events.
  LeadsSomewhereElse:
    Assertions:
      - Assert: !Not [!Equals [!Ref HomeRegion, us-west-2]]
        AssertDescription: An undrift in us-west-2 gets these events directly, and needs no forwarder.

Resources:
  # Needs a CloudTrail trail that logs write events in us-west-2.
  Rule:
    Type: AWS::Events::Rule
    Properties:
      Description: !Sub Forwards Global Accelerator changes to undrift in ${HomeRegion}
      EventPattern:
        source: [aws.globalaccelerator]
        detail-type: [AWS API Call via CloudTrail, AWS Service Event via CloudTrail]
        detail:
          eventSource: [globalaccelerator.amazonaws.com]
          errorCode: [{exists: false}]
      Targets:
        - Id: home-bus
          Arn: !Sub arn:${AWS::Partition}:events:${HomeRegion}:${AWS::AccountId}:event-bus/default
          RoleArn: !GetAtt Role.Arn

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
                Resource: !Sub arn:${AWS::Partition}:events:${HomeRegion}:${AWS::AccountId}:event-bus/default

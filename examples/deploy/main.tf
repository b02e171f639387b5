# undrift and its forwarder, from the files of a release.

terraform {
  required_providers {
    aws = { source = "hashicorp/aws" }
  }
}

variable "dist" {
  type        = string
  description = "The folder with the release's files."
}

variable "bucket" {
  type        = string
  description = "A bucket in the cluster's Region."
}

variable "cluster" {
  type = string
}

variable "controller_role_arns" {
  type = list(string)
}

variable "has_accelerators" {
  type        = bool
  description = "Whether to forward Global Accelerator's events, which takes a stack in us-west-2."
  default     = false
}

provider "aws" {}

provider "aws" {
  alias  = "accelerator"
  region = "us-west-2"
}

# A stack is updated only if its template's URL or a parameter changes, so each key holds its file's hash.
resource "aws_s3_object" "file" {
  for_each = {
    code     = one(fileset(var.dist, "undrift-lambda-*-x86_64.zip"))
    template = "cloudformation.yaml"
  }
  bucket = var.bucket
  key    = "undrift/${var.cluster}/${filesha256("${var.dist}/${each.value}")}/${each.value}"
  source = "${var.dist}/${each.value}"

  # CloudFormation reads the earlier zip if it rolls an update back.
  lifecycle {
    create_before_destroy = true
  }
}

data "aws_s3_bucket" "release" {
  bucket = var.bucket
}

resource "aws_cloudformation_stack" "undrift" {
  name         = "undrift-${replace(var.cluster, "_", "-")}"
  template_url = "https://${data.aws_s3_bucket.release.bucket_regional_domain_name}/${aws_s3_object.file["template"].key}"
  capabilities = ["CAPABILITY_IAM"]
  parameters = {
    CodeBucket         = var.bucket
    CodeKey            = aws_s3_object.file["code"].key
    ClusterName        = var.cluster
    ControllerRoleArns = join(",", var.controller_role_arns)
    Mode               = "audit"
  }
}

resource "aws_cloudformation_stack" "forwarder" {
  count         = var.has_accelerators && data.aws_s3_bucket.release.region != "us-west-2" ? 1 : 0
  provider      = aws.accelerator
  name          = "${aws_cloudformation_stack.undrift.name}-forwarder-${data.aws_s3_bucket.release.region}"
  template_body = file("${var.dist}/forwarder.yaml")
  capabilities  = ["CAPABILITY_IAM"]
  parameters = {
    BusArn          = aws_cloudformation_stack.undrift.outputs.AcceleratorBusArn
    TrustedRoleArns = join(",", concat([aws_cloudformation_stack.undrift.outputs.RoleArn], var.controller_role_arns))
  }
}

"""The messages that both APIs use."""

MESSAGES = """
Empty:
Id: 1 value string!
Uuid: 1 value bytes!
Nanoseconds: 1 nanoseconds int64!
Unavailability: 1 start Nanoseconds!, 2 duration Nanoseconds
Label: 1 key string!, 2 value string
Labels: 1 labels Label*
Address: 1 hostname string, 2 ip string, 3 port int32!
Url: 1 scheme string!, 2 address Address!, 3 path string

Scalar: 1 value double!
Range: 1 begin uint64!, 2 end uint64!
Ranges: 1 range Range*
Set: 1 item string*
Attribute: 1 name string!, 2 type ValueType!, 3 scalar Scalar, 5 text Id
Resource: 1 name string!, 2 type ValueType!, 3 scalar Scalar, 4 ranges Ranges, 5 set Set, 6 role string,
    7 disk Disk, 8 reservation Reservation, 9 revocable Empty, 10 shared Empty, 11 allocation_info Allocation,
    13 reservations Reservation*
Allocation: 1 role string
Reservation: 1 principal string, 2 labels Labels, 3 role string, 4 type ReservationType
Disk: 1 persistence Persistence, 2 volume Volume, 3 source DiskSource
Persistence: 1 id string!, 2 principal string
DiskSource: 1 type DiskSourceType!, 2 path DiskRoot, 3 mount DiskRoot
DiskRoot: 1 root string

MasterInfo: 1 id string!, 2 ip uint32!, 3 port uint32!, 4 pid string, 5 hostname string, 6 version string,
    7 address Address, 9 capabilities MasterCapability*
MasterCapability: 1 type MasterCapabilityType
FrameworkInfo: 1 user string!, 2 name string!, 3 id Id, 4 failover_timeout double, 5 checkpoint bool,
    6 role string, 7 hostname string, 8 principal string, 9 webui_url string,
    10 capabilities FrameworkCapability*, 11 labels Labels, 12 roles string*, 13 offer_filters OfferFilters{}
FrameworkCapability: 1 type FrameworkCapabilityType
OfferFilters: 1 min_allocatable_resources Minimums
Minimums: 1 quantities Quantities*
Quantities: 1 quantities Scalar{}
Offer: 1 id Id!, 2 framework_id Id!, 3 agent_id Id!, 4 hostname string!, 5 resources Resource*,
    7 attributes Attribute*, 8 url Url, 9 unavailability Unavailability, 10 allocation_info Allocation

TaskInfo: 1 name string!, 2 task_id Id!, 3 agent_id Id!, 4 resources Resource*, 5 executor ExecutorInfo,
    7 command Command, 8 health_check HealthCheck, 9 container Container, 10 labels Labels,
    11 discovery Discovery, 12 kill_policy KillPolicy, 13 check Check, 14 max_completion_time Nanoseconds,
    15 limits Scalar{}
ExecutorInfo: 1 executor_id Id!, 5 resources Resource*, 7 command Command, 8 framework_id Id, 9 name string,
    11 container Container, 12 discovery Discovery, 13 shutdown_grace_period Nanoseconds, 14 labels Labels,
    15 type ExecutorType
TaskStatus: 1 task_id Id!, 2 state TaskState!, 4 message string, 5 agent_id Id, 6 timestamp double,
    7 executor_id Id, 9 source StatusSource, 10 reason StatusReason, 11 uuid bytes,
    13 container_status ContainerStatus, 14 unreachable_time Nanoseconds
ContainerStatus: 1 network_infos Network*
KillPolicy: 1 grace_period Nanoseconds

Command: 1 uris Uri*, 2 environment Environment, 3 value string, 5 user string, 6 shell bool,
    7 arguments string*
Uri: 1 value string!, 2 executable bool, 3 extract bool, 4 cache bool, 5 output_file string
Environment: 1 variables Variable*
Variable: 1 name string!, 2 value string, 3 type VariableType, 4 secret Secret
Secret: 1 type SecretType, 2 reference SecretReference
SecretReference: 1 name string!, 2 key string

HealthCheck: 1 http HttpHealthCheck, 2 delay_seconds double, 3 interval_seconds double,
    4 timeout_seconds double, 5 consecutive_failures uint32, 6 grace_period_seconds double, 7 command Command,
    8 type CheckType, 9 tcp TcpHealthCheck
HttpHealthCheck: 1 port uint32!, 2 path string, 3 scheme string, 4 statuses uint32*, 5 protocol IpVersion
TcpHealthCheck: 1 port uint32!, 2 protocol IpVersion
Check: 1 type CheckType, 2 command CommandCheck, 3 http HttpCheck, 4 delay_seconds double,
    5 interval_seconds double, 6 timeout_seconds double, 7 tcp TcpCheck
CommandCheck: 1 command Command!
HttpCheck: 1 port uint32!, 2 path string
TcpCheck: 1 port uint32!

Container: 1 type ContainerType!, 2 volumes Volume*, 3 docker Docker, 4 hostname string,
    5 mesos MesosContainer, 7 network_infos Network*, 8 linux_info Linux
Docker: 1 image string!, 2 network DockerNetwork, 3 port_mappings PortMapping*, 4 privileged bool,
    5 parameters Parameter*, 6 force_pull_image bool, 7 volume_driver string
Parameter: 1 key string!, 2 value string!
Parameters: 1 parameter Parameter*
PortMapping: 1 host_port uint32!, 2 container_port uint32!, 3 protocol string
MesosContainer: 1 image Image
Image: 1 type ImageType!, 2 appc ImageName, 3 docker ImageName, 4 cached bool
ImageName: 1 name string!
Linux: 4 share_pid_namespace bool, 7 shm_size uint32, 8 share_cgroups bool
Network: 3 groups string*, 4 labels Labels, 5 ip_addresses IpAddress*, 6 name string,
    7 port_mappings PortMapping*
IpAddress: 1 protocol IpVersion, 2 ip_address string
Volume: 1 container_path string!, 2 host_path string, 3 mode VolumeMode!, 4 image Image, 5 source VolumeSource
VolumeSource: 1 type VolumeSourceType, 2 docker_volume DockerVolume, 3 sandbox_path SandboxPath,
    4 secret Secret, 5 host_path HostPath, 6 csi_volume CsiVolume
DockerVolume: 1 driver string, 2 name string!, 3 driver_options Parameters
SandboxPath: 1 type SandboxType, 2 path string!
HostPath: 1 path string!
CsiVolume: 1 plugin_name string!

Discovery: 1 visibility Visibility!, 2 name string, 3 environment string, 4 location string, 5 version string,
    6 ports Ports, 7 labels Labels
Ports: 1 ports Port*
Port: 1 number uint32!, 2 name string, 3 protocol string, 4 visibility Visibility, 5 labels Labels
"""

ENUMS = """
ValueType: 0 SCALAR, 1 RANGES, 2 SET, 3 TEXT
ReservationType: 0 UNKNOWN, 1 STATIC, 2 DYNAMIC
DiskSourceType: 0 UNKNOWN, 1 PATH, 2 MOUNT, 3 BLOCK, 4 RAW
MasterCapabilityType: 0 UNKNOWN, 1 AGENT_UPDATE
FrameworkCapabilityType: 0 UNKNOWN, 1 REVOCABLE_RESOURCES, 2 TASK_KILLING_STATE, 3 GPU_RESOURCES,
    4 SHARED_RESOURCES, 5 PARTITION_AWARE, 6 MULTI_ROLE, 7 RESERVATION_REFINEMENT, 8 REGION_AWARE
ExecutorType: 0 UNKNOWN, 1 DEFAULT, 2 CUSTOM
TaskState: 0 TASK_STARTING, 1 TASK_RUNNING, 2 TASK_FINISHED, 3 TASK_FAILED, 4 TASK_KILLED, 5 TASK_LOST,
    6 TASK_STAGING, 7 TASK_ERROR, 8 TASK_KILLING, 9 TASK_DROPPED, 10 TASK_UNREACHABLE, 11 TASK_GONE,
    12 TASK_GONE_BY_OPERATOR, 13 TASK_UNKNOWN
StatusSource: 0 SOURCE_MASTER, 1 SOURCE_AGENT, 2 SOURCE_EXECUTOR
StatusReason: 0 REASON_COMMAND_EXECUTOR_FAILED, 1 REASON_EXECUTOR_TERMINATED, 2 REASON_EXECUTOR_UNREGISTERED,
    3 REASON_FRAMEWORK_REMOVED, 4 REASON_GC_ERROR, 5 REASON_INVALID_FRAMEWORKID, 6 REASON_INVALID_OFFERS,
    7 REASON_MASTER_DISCONNECTED, 8 REASON_CONTAINER_LIMITATION_MEMORY, 9 REASON_RECONCILIATION,
    10 REASON_AGENT_DISCONNECTED, 11 REASON_AGENT_REMOVED, 12 REASON_AGENT_RESTARTED, 13 REASON_AGENT_UNKNOWN,
    14 REASON_TASK_INVALID, 15 REASON_TASK_UNAUTHORIZED, 16 REASON_TASK_UNKNOWN,
    17 REASON_CONTAINER_PREEMPTED, 18 REASON_RESOURCES_UNKNOWN, 19 REASON_CONTAINER_LIMITATION,
    20 REASON_CONTAINER_LIMITATION_DISK, 21 REASON_CONTAINER_LAUNCH_FAILED, 22 REASON_CONTAINER_UPDATE_FAILED,
    23 REASON_EXECUTOR_REGISTRATION_TIMEOUT, 24 REASON_EXECUTOR_REREGISTRATION_TIMEOUT,
    25 REASON_TASK_GROUP_INVALID, 26 REASON_TASK_GROUP_UNAUTHORIZED, 27 REASON_IO_SWITCHBOARD_EXITED,
    28 REASON_TASK_CHECK_STATUS_UPDATED, 29 REASON_TASK_HEALTH_CHECK_STATUS_UPDATED,
    30 REASON_TASK_KILLED_DURING_LAUNCH, 31 REASON_AGENT_REMOVED_BY_OPERATOR, 32 REASON_AGENT_REREGISTERED,
    33 REASON_MAX_COMPLETION_TIME_REACHED, 34 REASON_AGENT_DRAINING
VariableType: 0 UNKNOWN, 1 VALUE, 2 SECRET
SecretType: 0 UNKNOWN, 1 REFERENCE, 2 VALUE
CheckType: 0 UNKNOWN, 1 COMMAND, 2 HTTP, 3 TCP
IpVersion: 1 IPv4, 2 IPv6
ContainerType: 1 DOCKER, 2 MESOS
DockerNetwork: 1 HOST, 2 BRIDGE, 3 NONE, 4 USER
ImageType: 1 APPC, 2 DOCKER
VolumeMode: 1 RW, 2 RO
VolumeSourceType: 0 UNKNOWN, 1 DOCKER_VOLUME, 2 SANDBOX_PATH, 3 SECRET, 4 HOST_PATH, 5 CSI_VOLUME
SandboxType: 0 UNKNOWN, 1 SELF, 2 PARENT
Visibility: 0 FRAMEWORK, 1 CLUSTER, 2 EXTERNAL
"""

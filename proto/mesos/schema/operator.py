"""The operator API's calls, responses and events."""

MESSAGES = """
OperatorCall: 1 type OperatorCallType, 6 update_weights Weights, 7 reserve_resources ReserveResources,
    8 unreserve_resources UnreserveResources, 9 create_volumes AgentVolumes, 10 destroy_volumes AgentVolumes,
    11 update_maintenance_schedule NamedSchedule, 12 start_maintenance Machines, 13 stop_maintenance Machines,
    14 set_quota SetQuota, 15 remove_quota RemoveQuota, 16 teardown NamedFramework,
    17 mark_agent_gone NamedAgent, 20 update_quota UpdateQuota, 21 drain_agent DrainAgent,
    22 deactivate_agent NamedAgent, 23 reactivate_agent NamedAgent
NamedAgent: 1 agent_id Id!
NamedFramework: 1 framework_id Id!
ReserveResources: 1 agent_id Id!, 2 resources Resource*, 3 source Resource*
UnreserveResources: 1 agent_id Id!, 2 resources Resource*
AgentVolumes: 1 agent_id Id!, 2 volumes Resource*
DrainAgent: 1 agent_id Id!, 2 max_grace_period Duration, 3 mark_gone bool
Duration: 1 seconds int64, 2 nanos int32

Weights: 1 weight_infos Weight*
Weight: 1 weight double!, 2 role string
UpdateQuota: 1 force bool, 2 quota_configs QuotaConfig*
SetQuota: 1 quota_request QuotaRequest!
RemoveQuota: 1 role string!
QuotaRequest: 1 force bool, 2 role string, 3 guarantee Resource*
QuotaConfig: 1 role string!, 2 guarantees Scalar{}, 3 limits Scalar{}
QuotaInfo: 1 role string, 3 guarantee Resource*
QuotaStatus: 1 infos QuotaInfo*, 2 configs QuotaConfig*

Machine: 1 hostname string, 2 ip string
Machines: 1 machines Machine*
NamedSchedule: 1 schedule Schedule!
Schedule: 1 windows Window*
Window: 1 machine_ids Machine*, 2 unavailability Unavailability!
ClusterStatus: 1 draining_machines DrainingMachine*, 2 down_machines Machine*
DrainingMachine: 1 id Machine!, 2 statuses InverseOfferStatus*
InverseOfferStatus: 1 status InverseOfferAnswer!, 2 framework_id Id!, 3 timestamp Nanoseconds!

OperatorResponse: 1 type OperatorResponseType, 2 get_health Health, 4 get_version Version,
    5 get_metrics Metrics, 9 get_state State, 10 get_agents Agents, 11 get_frameworks Frameworks,
    12 get_executors Executors, 13 get_tasks Tasks, 14 get_roles Roles, 15 get_weights Weights,
    16 get_master Master, 17 get_maintenance_status MaintenanceStatus,
    18 get_maintenance_schedule NamedSchedule, 19 get_quota Quotas
Health: 1 healthy bool!
Version: 1 version_info VersionInfo!
VersionInfo: 1 version string!, 4 build_user string, 7 git_tag string
Metrics: 1 metrics Metric*
Metric: 1 name string!, 2 value double
Master: 1 master_info MasterInfo, 2 start_time double
MaintenanceStatus: 1 status ClusterStatus!
Quotas: 1 status QuotaStatus!
Roles: 1 roles Role*
Role: 1 name string!, 2 weight double!, 3 frameworks Id*, 4 resources Resource*
State: 1 get_tasks Tasks, 2 get_executors Executors, 3 get_frameworks Frameworks, 4 get_agents Agents
Agents: 1 agents Agent*
Agent: 1 agent_info AgentInfo!, 2 active bool!, 3 version string!, 4 pid string,
    5 registered_time Nanoseconds, 7 total_resources Resource*, 8 allocated_resources Resource*,
    9 offered_resources Resource*, 12 deactivated bool, 13 drain_info Drain
AgentInfo: 1 hostname string!, 3 resources Resource*, 5 attributes Attribute*, 6 id Id, 8 port int32
Drain: 1 state DrainState!, 2 config Empty!
Frameworks: 1 frameworks Framework*
Framework: 1 framework_info FrameworkInfo!, 2 active bool!, 3 connected bool!, 4 registered_time Nanoseconds,
    7 offers Offer*, 9 allocated_resources Resource*, 10 offered_resources Resource*, 11 recovered bool!
Executors: 1 executors Executor*
Executor: 1 executor_info ExecutorInfo!, 2 agent_id Id!
Tasks: 2 tasks Task*, 3 completed_tasks Task*, 5 unreachable_tasks Task*
Task: 1 name string!, 2 task_id Id!, 3 framework_id Id!, 4 executor_id Id, 5 agent_id Id!, 6 state TaskState!,
    7 resources Resource*, 8 statuses TaskStatus*, 11 labels Labels, 12 discovery Discovery,
    13 container Container, 14 user string, 15 health_check HealthCheck, 16 kill_policy KillPolicy,
    17 limits Scalar{}

OperatorEvent: 1 type OperatorEventType, 2 subscribed Watching, 3 task_added TaskAdded,
    4 task_updated TaskUpdated, 5 agent_added AgentAdded, 6 agent_removed NamedAgent,
    7 framework_added FrameworkChanged, 8 framework_updated FrameworkChanged,
    9 framework_removed FrameworkRemoved
Watching: 1 get_state State, 2 heartbeat_interval_seconds double
TaskAdded: 1 task Task!
TaskUpdated: 1 framework_id Id!, 2 status TaskStatus!, 3 state TaskState!
AgentAdded: 1 agent Agent!
FrameworkChanged: 1 framework Framework!
FrameworkRemoved: 1 framework_info FrameworkInfo!
"""

ENUMS = """
OperatorCallType: 0 UNKNOWN, 1 GET_HEALTH, 2 GET_FLAGS, 3 GET_VERSION, 4 GET_METRICS, 5 GET_LOGGING_LEVEL,
    6 SET_LOGGING_LEVEL, 7 LIST_FILES, 8 READ_FILE, 9 GET_STATE, 10 GET_AGENTS, 11 GET_FRAMEWORKS,
    12 GET_EXECUTORS, 13 GET_TASKS, 14 GET_ROLES, 15 GET_WEIGHTS, 16 UPDATE_WEIGHTS, 17 GET_MASTER,
    18 SUBSCRIBE, 19 RESERVE_RESOURCES, 20 UNRESERVE_RESOURCES, 21 CREATE_VOLUMES, 22 DESTROY_VOLUMES,
    23 GET_MAINTENANCE_STATUS, 24 GET_MAINTENANCE_SCHEDULE, 25 UPDATE_MAINTENANCE_SCHEDULE,
    26 START_MAINTENANCE, 27 STOP_MAINTENANCE, 28 GET_QUOTA, 29 SET_QUOTA, 30 REMOVE_QUOTA, 31 TEARDOWN,
    32 MARK_AGENT_GONE, 33 GET_OPERATIONS, 34 GROW_VOLUME, 35 SHRINK_VOLUME, 36 UPDATE_QUOTA, 37 DRAIN_AGENT,
    38 DEACTIVATE_AGENT, 39 REACTIVATE_AGENT
OperatorResponseType: 0 UNKNOWN, 1 GET_HEALTH, 3 GET_VERSION, 4 GET_METRICS, 8 GET_STATE, 9 GET_AGENTS,
    10 GET_FRAMEWORKS, 11 GET_EXECUTORS, 12 GET_TASKS, 13 GET_ROLES, 14 GET_WEIGHTS, 15 GET_MASTER,
    16 GET_MAINTENANCE_STATUS, 17 GET_MAINTENANCE_SCHEDULE, 18 GET_QUOTA
OperatorEventType: 0 UNKNOWN, 1 SUBSCRIBED, 2 TASK_ADDED, 3 TASK_UPDATED, 4 AGENT_ADDED, 5 AGENT_REMOVED,
    6 FRAMEWORK_ADDED, 7 FRAMEWORK_UPDATED, 8 FRAMEWORK_REMOVED, 9 HEARTBEAT
InverseOfferAnswer: 1 UNKNOWN, 2 ACCEPT, 3 DECLINE
DrainState: 0 UNKNOWN, 1 DRAINING, 2 DRAINED
"""

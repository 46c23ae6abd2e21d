"""The scheduler API's calls and events."""

MESSAGES = """
SchedulerCall: 1 framework_id Id, 2 type SchedulerCallType, 3 subscribe Subscribe, 4 accept Accept,
    5 decline Decline, 6 kill Kill, 7 shutdown Shutdown, 8 acknowledge Acknowledge, 9 reconcile Reconcile,
    10 message Message, 13 accept_inverse_offers InverseAnswer, 14 decline_inverse_offers InverseAnswer,
    15 revive RoleNames, 16 suppress RoleNames, 17 acknowledge_operation_status AcknowledgeOperation,
    18 reconcile_operations ReconcileOperations, 19 update_framework Subscribe
Subscribe: 1 framework_info FrameworkInfo!, 2 suppressed_roles string*, 3 offer_constraints OfferConstraints
Accept: 1 offer_ids Id*, 2 operations Operation*, 3 filters Filters
Decline: 1 offer_ids Id*, 2 filters Filters
InverseAnswer: 1 inverse_offer_ids Id*, 2 filters Filters
Filters: 1 refuse_seconds double
RoleNames: 1 roles string*
Kill: 1 task_id Id!, 2 agent_id Id, 3 kill_policy KillPolicy
Shutdown: 1 executor_id Id!, 2 agent_id Id!
Acknowledge: 1 agent_id Id!, 2 task_id Id!, 3 uuid bytes!
AcknowledgeOperation: 1 agent_id Id, 3 uuid bytes!, 4 operation_id Id!
Reconcile: 1 tasks NamedTask*
NamedTask: 1 task_id Id!, 2 agent_id Id
ReconcileOperations: 1 operations NamedOperation*
NamedOperation: 1 operation_id Id!, 2 agent_id Id
Message: 1 agent_id Id!, 2 executor_id Id!, 3 data bytes!

OfferConstraints: 1 role_constraints RoleConstraints{}
RoleConstraints: 1 groups ConstraintGroup*
ConstraintGroup: 1 attribute_constraints Constraint*
Constraint: 1 selector Selector!, 2 predicate Predicate!
Selector: 1 pseudoattribute_type Pseudoattribute, 2 attribute_name string
Predicate: 1 exists Empty, 2 not_exists Empty, 3 text_equals Id, 4 text_not_equals Id, 5 text_matches Regex,
    6 text_not_matches Regex
Regex: 1 regex string!

Operation: 1 type OperationType, 2 launch Launch, 3 reserve Reserve, 4 unreserve Unreserve, 5 create Volumes,
    6 destroy Volumes, 7 launch_group LaunchGroup, 12 id Id
Launch: 1 task_infos TaskInfo*
LaunchGroup: 1 executor ExecutorInfo!, 2 task_group TaskGroup!
TaskGroup: 1 tasks TaskInfo*
Reserve: 1 resources Resource*, 2 source Resource*
Unreserve: 1 resources Resource*
Volumes: 1 volumes Resource*

SchedulerEvent: 1 type SchedulerEventType, 2 subscribed Subscribed, 3 offers Offers, 4 rescind Rescind,
    5 update Update, 7 failure Failure, 8 error Error, 9 inverse_offers InverseOffers,
    10 rescind_inverse_offer RescindInverseOffer, 11 update_operation_status OperationUpdate
Subscribed: 1 framework_id Id!, 2 heartbeat_interval_seconds double, 3 master_info MasterInfo
Offers: 1 offers Offer*
Rescind: 1 offer_id Id!
Update: 1 status TaskStatus!
Failure: 1 agent_id Id
Error: 1 message string!
InverseOffers: 1 inverse_offers InverseOffer*
InverseOffer: 1 id Id!, 3 framework_id Id!, 4 agent_id Id, 5 unavailability Unavailability!
RescindInverseOffer: 1 inverse_offer_id Id!
OperationUpdate: 1 status OperationStatus!
OperationStatus: 1 operation_id Id, 2 state OperationState!, 3 message string,
    4 converted_resources Resource*, 5 uuid Uuid, 6 agent_id Id
"""

ENUMS = """
SchedulerCallType: 0 UNKNOWN, 1 SUBSCRIBE, 2 TEARDOWN, 3 ACCEPT, 4 DECLINE, 5 REVIVE, 6 KILL, 7 SHUTDOWN,
    8 ACKNOWLEDGE, 9 RECONCILE, 10 MESSAGE, 11 REQUEST, 12 SUPPRESS, 13 ACCEPT_INVERSE_OFFERS,
    14 DECLINE_INVERSE_OFFERS, 15 ACKNOWLEDGE_OPERATION_STATUS, 16 RECONCILE_OPERATIONS, 17 UPDATE_FRAMEWORK
SchedulerEventType: 0 UNKNOWN, 1 SUBSCRIBED, 2 OFFERS, 3 RESCIND, 4 UPDATE, 6 FAILURE, 7 ERROR, 8 HEARTBEAT,
    9 INVERSE_OFFERS, 10 RESCIND_INVERSE_OFFER, 11 UPDATE_OPERATION_STATUS
OperationType: 0 UNKNOWN, 1 LAUNCH, 2 RESERVE, 3 UNRESERVE, 4 CREATE, 5 DESTROY, 6 LAUNCH_GROUP,
    11 GROW_VOLUME, 12 SHRINK_VOLUME, 13 CREATE_DISK, 14 DESTROY_DISK
OperationState: 2 OPERATION_FINISHED, 4 OPERATION_ERROR, 9 OPERATION_UNKNOWN
Pseudoattribute: 0 UNKNOWN, 1 HOSTNAME, 2 REGION, 3 ZONE
"""

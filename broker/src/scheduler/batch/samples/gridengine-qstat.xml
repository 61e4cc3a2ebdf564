<?xml version='1.0'?>
<job_info>
  <queue_info>
    <Queue-List>
      <name>all.q@localhost</name>
      <qtype>BI</qtype>
      <slots_used>1</slots_used>
      <slots_resv>0</slots_resv>
      <slots_total>2</slots_total>
      <load_avg>0.37939</load_avg>
      <arch>lx-amd64</arch>
      <resource name="mem_total" type="hl">23.538G</resource>
      <resource name="h_rt" type="qf">49:00:00</resource>
      <job_list state="running">
        <JB_job_number>12</JB_job_number>
        <JAT_prio>0.50000</JAT_prio>
        <JB_name>local</JB_name>
        <JB_owner>root</JB_owner>
        <state>r</state>
        <JAT_start_time>2027-01-02T10:29:31</JAT_start_time>
        <slots>1</slots>
        <full_job_name>local</full_job_name>
        <hard_request name="h_rt" resource_contribution="0.000000">100</hard_request>
        <binding>NONE</binding>
      </job_list>
    </Queue-List>
  </queue_info>
  <job_info>
    <job_list state="pending">
      <JB_job_number>13</JB_job_number>
      <JAT_prio>0.50000</JAT_prio>
      <JB_name>STDIN</JB_name>
      <JB_owner>root</JB_owner>
      <state>qw</state>
      <JB_submission_time>2027-01-02T10:29:31</JB_submission_time>
      <slots>1</slots>
      <full_job_name>STDIN</full_job_name>
      <hard_request name="mem_free" resource_contribution="0.000000">900G</hard_request>
      <hard_req_queue>all.q</hard_req_queue>
      <binding>NONE</binding>
    </job_list>
    <job_list state="pending">
      <JB_job_number>6</JB_job_number>
      <JAT_prio>0.25000</JAT_prio>
      <JB_name>gm-00000000000000000000000000000007-1</JB_name>
      <JB_owner>root</JB_owner>
      <state>Eqw</state>
      <JB_submission_time>2027-01-02T10:27:15</JB_submission_time>
      <slots>1</slots>
      <full_job_name>gm-00000000000000000000000000000007-1</full_job_name>
      <binding>NONE</binding>
    </job_list>
    <job_list state="pending">
      <JB_job_number>5</JB_job_number>
      <JAT_prio>0.00000</JAT_prio>
      <JB_name>STDIN</JB_name>
      <JB_owner>root</JB_owner>
      <state>hqw</state>
      <JB_submission_time>2027-01-02T10:27:15</JB_submission_time>
      <slots>1</slots>
      <tasks>1-5:1</tasks>
      <full_job_name>STDIN</full_job_name>
      <binding>NONE</binding>
    </job_list>
  </job_info>
</job_info>

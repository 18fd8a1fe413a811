# Merge these sections into your Nav2 parameters; docs/nav2.md explains them.
local_costmap:
  local_costmap:
    ros__parameters:
      plugins: [camera_layer, inflation_layer]
      # A layer of its own: the camera must not clear what a laser has marked, nor the reverse.
      camera_layer:
        plugin: "nav2_costmap_2d::ObstacleLayer"
        enabled: true
        combination_method: 1
        max_obstacle_height: 2.5
        observation_sources: camera_scan camera_cloud
        camera_scan:
          topic: /metric_depth/scan
          data_type: LaserScan
          marking: true
          clearing: true
          inf_is_valid: true          # +Inf is a beam that was seen to be free
          min_obstacle_height: 0.0
          max_obstacle_height: 2.5    # the scan lies at the camera's height; the default, 0, drops it
          obstacle_max_range: 3.5
          raytrace_max_range: 4.0
          expected_update_rate: 0.5   # seconds: without depth, the costmap is no longer current
        camera_cloud:
          topic: /metric_depth/points
          data_type: PointCloud2
          marking: true
          clearing: false
          min_obstacle_height: 0.2
          max_obstacle_height: 1.5
          obstacle_max_range: 2.5
      inflation_layer:
        plugin: "nav2_costmap_2d::InflationLayer"
        inflation_radius: 0.55
        cost_scaling_factor: 3.0

collision_monitor:
  ros__parameters:
    base_frame_id: base_footprint
    odom_frame_id: odom
    cmd_vel_in_topic: cmd_vel_smoothed
    cmd_vel_out_topic: cmd_vel
    source_timeout: 0.5               # the node goes silent when it cannot see
    polygons: [camera_stop]
    camera_stop:
      type: circle
      radius: 0.6
      action_type: stop
      min_points: 12                  # on Humble: max_points: 11
    observation_sources: [camera_cloud]
    camera_cloud:
      type: pointcloud
      topic: /metric_depth/points
      min_height: 0.2
      max_height: 1.5

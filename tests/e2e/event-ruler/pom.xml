<!-- Nothing is built: scripts/common.sh has Maven copy these jars. -->
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>undrift</groupId>
  <artifactId>event-ruler-jars</artifactId>
  <version>0</version>
  <dependencies>
    <dependency>
      <groupId>software.amazon.event.ruler</groupId>
      <artifactId>event-ruler</artifactId>
      <version>2.1.0</version>
    </dependency>
  </dependencies>
</project>
